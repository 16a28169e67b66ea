import type { Api } from '../../../adapters/kubernetes/api.ts';

/** The prefix of the stand-in's own labels, annotations and driver names. */
export const DOMAIN = 'sandbox.kube-reflex.dev';

/** It is never pulled: pods that name it run the job program from this build. */
export const SANDBOX_IMAGE = `${DOMAIN}/kube-reflex:stand-in`;

export interface NodeOptions {
  /** Of the Node, its StorageClass and its VolumeSnapshotClass. */
  readonly name: string;
  readonly dataDir: string;
  readonly image: string;
  /** The path of the built `job.js`. */
  readonly jobProgram: string;
}

/** What all parts of one stand-in share. */
export interface Site extends NodeOptions {
  readonly api: Api;
  /** The CSI driver, which clones, snapshots and expands. */
  readonly driver: string;
  /** A provisioner with no CSIDriver, which ignores data sources as local-path does. */
  readonly plainProvisioner: string;
  readonly labels: Readonly<Record<string, string>>;
}

export function siteOf(options: NodeOptions, api: Api): Site {
  const { name } = options;
  return {
    ...options,
    api,
    driver: `${name}.csi.kube-reflex.dev`,
    plainProvisioner: `${name}.kube-reflex.dev/plain`,
    labels: {
      [`${DOMAIN}/stand-in`]: 'true',
      'kubernetes.io/hostname': name,
      'kubernetes.io/os': 'linux',
      'kubernetes.io/arch': process.arch === 'x64' ? 'amd64' : process.arch,
    },
  };
}
