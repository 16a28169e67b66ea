export function isInPod(): boolean {
  return Boolean(process.env.KUBERNETES_SERVICE_HOST);
}
