import { BlockList, isIP } from 'node:net';
import { HttpError } from './errors.ts';
import { classifyAddress } from './guard.ts';
import { hostnameOf, portOf } from './hosts.ts';

export interface Proxies {
  readonly http?: string;
  readonly https?: string;
  readonly noProxy?: string;
}

export function proxiesFrom(environment: NodeJS.ProcessEnv): Proxies {
  const read = (name: string): string | undefined => [environment[name], environment[name.toLowerCase()]].find(Boolean);
  return { http: read('HTTP_PROXY'), https: read('HTTPS_PROXY'), noProxy: read('NO_PROXY') };
}

/** Follows Go's rules, for which clusters write NO_PROXY: a name covers its subdomains, and CIDR ranges work. */
export function proxyFor(url: URL, proxies: Proxies): URL | undefined {
  const setting = (url.protocol === 'https:' ? proxies.https : proxies.http)?.trim();
  const host = hostnameOf(url);
  if (!setting || host === 'localhost' || classifyAddress(host) === 'loopback') return undefined;
  const exemptions = (proxies.noProxy ?? '').toLowerCase().split(/[\s,]+/);
  if (exemptions.some((entry) => exempts(entry, host, portOf(url)))) return undefined;

  const proxy = URL.parse(setting.includes('://') ? setting : `http://${setting}`);
  if (!proxy || !/^https?:$/.test(proxy.protocol)) {
    throw new HttpError('InvalidProxy', `the proxy setting for ${url.protocol}// is not an http:// or https:// URL`);
  }
  return proxy;
}

function exempts(entry: string, host: string, port: number): boolean {
  if (entry === '*') return true;
  if (entry.includes('/') || isIP(entry)) return inRange(entry, host);
  const [, name = '', onlyPort] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  if (name === '' || (onlyPort !== undefined && Number(onlyPort) !== port)) return false;
  if (isIP(name) || isIP(host)) return inRange(name, host);
  const domain = name.replace(/^\*(?=\.)|\.$/g, '');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function inRange(range: string, host: string): boolean {
  const [network = '', prefix] = range.split('/');
  const version = isIP(network);
  if (version === 0 || version !== isIP(host)) return false;
  const [family, width] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  if (prefix !== undefined && !(/^\d+$/.test(prefix) && Number(prefix) <= width)) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(prefix ?? width), family);
  return list.check(host, family);
}
