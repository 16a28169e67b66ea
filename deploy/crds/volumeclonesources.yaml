apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumeclonesources.cdi.kubevirt.io
spec:
  group: cdi.kubevirt.io
  scope: Namespaced
  names: { kind: VolumeCloneSource, plural: volumeclonesources }
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: What to clone into a PVC whose dataSourceRef names this object.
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
                preallocation: { type: boolean }
                priorityClassName: { type: string }
                source:
                  description: A PersistentVolumeClaim or VolumeSnapshot in this namespace.
                  type: object
                  required: [kind, name]
                  properties: { apiGroup: { type: string }, kind: { type: string }, name: { type: string } }
