apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cdis.cdi.kubevirt.io
spec:
  group: cdi.kubevirt.io
  scope: Cluster
  names: { kind: CDI, plural: cdis, shortNames: [cdi, cdis] }
  versions:
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Phase, type: string, jsonPath: .status.phase }
      schema:
        openAPIV3Schema:
          description: Settings for all imports and clones. KubeVirt expects exactly one.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              properties:
                cloneStrategyOverride: { type: string, enum: [copy, snapshot, csi-clone] }
                imagePullPolicy: { type: string, enum: [Always, IfNotPresent, Never] }
                priorityClass: { type: string }
                uninstallStrategy: { type: string, enum: [RemoveWorkloads, BlockUninstallIfWorkloadsExist] }
                workload:
                  description: Where the pods that work on volumes may run.
                  type: object
                  properties:
                    nodeSelector: { type: object, additionalProperties: { type: string } }
                    affinity: &opaque { type: object, x-kubernetes-preserve-unknown-fields: true }
                    tolerations:
                      type: array
                      items:
                        type: object
                        properties:
                          key: { type: string }
                          operator: { type: string }
                          value: { type: string }
                          effect: { type: string }
                          tolerationSeconds: { type: integer, format: int64 }
                # These three configure CDI's own deployment. They are kept, and not read.
                certConfig: *opaque
                customizeComponents: *opaque
                infra: *opaque
                config:
                  type: object
                  properties:
                    featureGates: { type: array, items: { type: string } }
                    filesystemOverhead:
                      description: The share of a Filesystem volume that its filesystem takes, from "0" to "1".
                      type: object
                      properties:
                        global: &fraction { type: string, pattern: '^(0(\.\d{1,3})?|1)$' }
                        storageClass: { type: object, additionalProperties: *fraction }
                    imagePullSecrets:
                      type: array
                      items: { type: object, properties: { name: { type: string, default: '' } } }
                    importProxy:
                      description: The proxy for import Jobs. trustedCAProxy names a ConfigMap of certificates.
                      type: object
                      properties:
                        HTTPProxy: { type: string }
                        HTTPSProxy: { type: string }
                        noProxy: { type: string }
                        trustedCAProxy: { type: string }
                    insecureRegistries:
                      description: Each host[:port] is reached without checking TLS.
                      type: array
                      items: { type: string }
                    podResourceRequirements:
                      description: Requests and limits of the pods that work on volumes.
                      type: object
                      properties:
                        requests: &quantities
                          type: object
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            pattern: '^[-+]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$'
                        limits: *quantities
                        claims:
                          type: array
                          items:
                            type: object
                            required: [name]
                            properties: { name: { type: string }, request: { type: string } }
                    preallocation: { type: boolean }
                    scratchSpaceStorageClass: { type: string }
                    dataVolumeTTLSeconds: { type: integer, format: int32 }
                    logVerbosity: { type: integer, format: int32 }
                    tlsSecurityProfile: { type: object, x-kubernetes-preserve-unknown-fields: true }
                    uploadProxyURLOverride: { type: string }
                    webhookPvcRendering: { type: string }
            status:
              type: object
              properties:
                phase: { type: string }
                observedVersion: { type: string }
                operatorVersion: { type: string }
                targetVersion: { type: string }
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
