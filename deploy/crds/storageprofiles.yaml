apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: storageprofiles.cdi.kubevirt.io
spec:
  group: cdi.kubevirt.io
  scope: Cluster
  names: { kind: StorageProfile, plural: storageprofiles }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          description: What the StorageClass of the same name can do. The spec overrides what is known of its provisioner.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              properties:
                claimPropertySets: &sets
                  description: The modes that a claim may take, best first.
                  type: array
                  maxItems: 8
                  items:
                    type: object
                    required: [accessModes, volumeMode]
                    properties:
                      volumeMode: { type: string, enum: [Block, Filesystem] }
                      accessModes:
                        type: array
                        maxItems: 4
                        items: { type: string, enum: [ReadWriteOnce, ReadOnlyMany, ReadWriteMany, ReadWriteOncePod] }
                cloneStrategy: { type: string, enum: [copy, snapshot, csi-clone] }
                dataImportCronSourceFormat: { type: string, enum: [pvc, snapshot] }
                snapshotClass: { type: string }
            status:
              type: object
              properties:
                storageClass: { type: string }
                provisioner: { type: string }
                claimPropertySets: *sets
                cloneStrategy: { type: string }
                dataImportCronSourceFormat: { type: string }
                snapshotClass: { type: string }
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
