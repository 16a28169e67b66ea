apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cdiconfigs.cdi.kubevirt.io
spec:
  group: cdi.kubevirt.io
  scope: Cluster
  names: { kind: CDIConfig, plural: cdiconfigs }
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The settings in force. KubeVirt reads the status of the one named config.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              properties:
                featureGates: { type: array, items: { type: string } }
                filesystemOverhead: &overhead
                  description: The share of a Filesystem volume that its filesystem takes, from "0" to "1".
                  type: object
                  properties:
                    global: &fraction { type: string, pattern: '^(0(\.\d{1,3})?|1)$' }
                    storageClass: { type: object, additionalProperties: *fraction }
                imagePullSecrets: &pullSecrets
                  type: array
                  items: { type: object, properties: { name: { type: string, default: '' } } }
                importProxy: &proxy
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
                podResourceRequirements: &resources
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
                defaultPodResourceRequirements: *resources
                filesystemOverhead: *overhead
                imagePullSecrets: *pullSecrets
                importProxy: *proxy
                preallocation: { type: boolean }
                scratchSpaceStorageClass: { type: string }
                uploadProxyCA: { type: string }
                uploadProxyURL: { type: string }
