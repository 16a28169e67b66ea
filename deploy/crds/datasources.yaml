apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: datasources.cdi.kubevirt.io
spec:
  group: cdi.kubevirt.io
  scope: Namespaced
  names: { kind: DataSource, plural: datasources, shortNames: [das], categories: [all] }
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A stable name for a PVC or snapshot that DataVolumes clone.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [source]
              properties:
                source: &source
                  description: One PVC, snapshot or other DataSource. Empty until there is something to clone.
                  type: object
                  maxProperties: 1
                  properties:
                    pvc: &reference
                      type: object
                      required: [namespace, name]
                      properties: { namespace: { type: string }, name: { type: string } }
                    snapshot: *reference
                    dataSource: *reference
            status:
              type: object
              properties:
                source: *source
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string }
                      status: { type: string }
                      reason: { type: string }
                      message: { type: string }
                      lastHeartbeatTime: { type: string, format: date-time }
                      lastTransitionTime: { type: string, format: date-time }
