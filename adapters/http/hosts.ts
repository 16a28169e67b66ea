/** The host name or address, without the brackets of IPv6 or the dot that may end a name. */
export function hostnameOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$|\.$/g, '');
}

export function portOf(url: URL): number {
  return Number(url.port || (url.protocol === 'https:' ? 443 : 80));
}

/** Whether `hosts` names the URL's host. `HOST:PORT` is that port alone, and `HOST` is ports 80 and 443. */
export function isListed(url: URL, hosts: readonly string[]): boolean {
  const port = portOf(url);
  const spellings = [`${url.hostname}:${port}`, ...(port === 80 || port === 443 ? [url.hostname] : [])];
  return hosts.some((host) => spellings.includes(host.trim().toLowerCase()));
}
