import { BlockList, isIP } from 'node:net';
import { HttpError } from './errors.ts';

type Range = readonly [address: string, bits: number];

// A connection to an unspecified address (0.0.0.0, ::) reaches loopback.
const LOOPBACK = blockListOf(
  [
    ['127.0.0.0', 8],
    ['0.0.0.0', 8],
  ],
  ['::', 127],
);
const LINK_LOCAL = blockListOf([['169.254.0.0', 16]], ['fe80::', 10]);

function blockListOf(ipv4: readonly Range[], ipv6: Range): BlockList {
  const list = new BlockList();
  list.addSubnet(...ipv6, 'ipv6');
  for (const [address, bits] of ipv4) {
    list.addSubnet(address, bits, 'ipv4');
    // The IPv6 forms that embed an IPv4 address: mapped, translated, compatible and NAT64.
    for (const prefix of ['::ffff:', '::ffff:0:', '::', '64:ff9b::']) {
      list.addSubnet(prefix + address, 96 + bits, 'ipv6');
    }
  }
  return list;
}

/** Which kind of refused address this is, if any. */
export function classifyAddress(address: string): 'loopback' | 'link-local' | undefined {
  const bare = address.replace(/%.*/, '');
  const family = isIP(bare) === 4 ? 'ipv4' : 'ipv6';
  if (LOOPBACK.check(bare, family)) return 'loopback';
  return LINK_LOCAL.check(bare, family) ? 'link-local' : undefined;
}

/** One refused address refuses the host, since any of them might be the one connected to. */
export function refuseLocalAddresses(host: string, addresses: readonly string[]): void {
  const kind = addresses.map(classifyAddress).find(Boolean);
  if (kind) {
    throw new HttpError('AddressRefused', `${host} is a ${kind} address, which only an administrator can allow`);
  }
}
