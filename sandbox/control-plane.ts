import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { issueAuthority, issueLeaf } from '../adapters/http/issue.ts';
import { UserError } from '../adapters/runtime/errors.ts';
import { type Daemon, startDaemon } from './daemon.ts';
import type { Programs } from './programs.ts';

const START_TIMEOUT_MS = 120_000;
const CERTIFICATE_DAYS = 365;

export interface ControlPlaneOptions {
  readonly programs: Programs;
  /** Gets `kubeconfig` and `control-plane/`, both made anew. */
  readonly dataDir: string;
  readonly apiServerArgs?: readonly string[];
  /** Leaves the controller manager out. */
  readonly withoutControllers?: boolean;
  readonly signal?: AbortSignal;
}

export interface ControlPlane {
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  readonly url: string;
  readonly etcdUrl: string;
  /** Resolves, with a line that explains it, if one of the programs ends by itself. */
  readonly crashed: Promise<string>;
  restartApiServer(): Promise<void>;
  stop(): Promise<void>;
}

interface Site {
  readonly dir: string;
  readonly url: string;
  readonly etcdUrl: string;
  readonly peerUrl: string;
  readonly token: string;
}

/** Starts an empty etcd, API server and controller manager on loopback. */
export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const site = await prepareSite(join(options.dataDir, 'control-plane'));
  const kubeconfig = join(options.dataDir, 'kubeconfig');
  const daemons = new Map<keyof Programs, Daemon>();
  let reportCrash: (line: string) => void;
  const crashed = new Promise<string>((resolve) => (reportCrash = resolve));

  const start = (name: keyof Programs, args: readonly string[]): void => {
    const daemon = startDaemon(options.programs[name], args, join(site.dir, `${name}.log`));
    daemons.set(name, daemon);
    void daemon.crashed.then(reportCrash);
  };
  const startApiServer = async (): Promise<void> => {
    start('kube-apiserver', [...apiServerArgs(site), ...(options.apiServerArgs ?? [])]);
    await untilReady(site, crashed, options.signal);
  };
  const stop = async (): Promise<void> => {
    await Promise.all([...daemons.values()].map((daemon) => daemon.stop()));
  };

  try {
    start('etcd', etcdArgs(site));
    await startApiServer();
    writeKubeconfig(kubeconfig, site);
    if (!options.withoutControllers) start('kube-controller-manager', controllerManagerArgs(site, kubeconfig));
  } catch (error) {
    await stop();
    throw error;
  }
  const restartApiServer = async (): Promise<void> => {
    await daemons.get('kube-apiserver')?.stop();
    await startApiServer();
  };
  return { kubeconfig, url: site.url, etcdUrl: site.etcdUrl, crashed, restartApiServer, stop };
}

/** Ports that were free a moment ago, for programs that cannot be told to pick their own. */
export async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

async function prepareSite(dir: string): Promise<Site> {
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  const token = randomBytes(24).toString('hex');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(join(dir, 'tokens.csv'), `${token},admin,admin,system:masters\n`);
  writeFileSync(join(dir, 'service-accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
  const authority = await issueAuthority('front-proxy', CERTIFICATE_DAYS);
  const { cert, key } = await issueLeaf(['front-proxy-client'], CERTIFICATE_DAYS, authority);
  writeFileSync(join(dir, 'front-proxy-ca.crt'), authority.cert);
  writeFileSync(join(dir, 'front-proxy.pem'), cert + key);
  const [api = '', etcd = '', peer = ''] = (await freePorts(3)).map((port) => `127.0.0.1:${port}`);
  return { dir, token, url: `https://${api}`, etcdUrl: `http://${etcd}`, peerUrl: `http://${peer}` };
}

function etcdArgs({ dir, etcdUrl, peerUrl }: Site): string[] {
  return [
    `--data-dir=${join(dir, 'etcd')}`,
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    // This etcd is too old to be asked how far a quiet watch has come, as the API server asks newer ones.
    '--experimental-watch-progress-notify-interval=2s',
    // The data does not outlive the run.
    '--unsafe-no-fsync',
  ];
}

function apiServerArgs({ dir, url, etcdUrl }: Site): string[] {
  return [
    `--etcd-servers=${etcdUrl}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    // An Endpoints object may not hold a loopback address.
    '--endpoint-reconciler-type=none',
    `--secure-port=${new URL(url).port}`,
    `--cert-dir=${dir}`,
    `--token-auth-file=${join(dir, 'tokens.csv')}`,
    '--authorization-mode=RBAC',
    // How it names a user to an APIService.
    `--proxy-client-cert-file=${join(dir, 'front-proxy.pem')}`,
    `--proxy-client-key-file=${join(dir, 'front-proxy.pem')}`,
    `--requestheader-client-ca-file=${join(dir, 'front-proxy-ca.crt')}`,
    '--requestheader-allowed-names=front-proxy-client',
    '--requestheader-username-headers=X-Remote-User',
    '--requestheader-group-headers=X-Remote-Group',
    '--requestheader-extra-headers-prefix=X-Remote-Extra-',
    '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
    '--service-cluster-ip-range=10.96.0.0/16',
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${join(dir, 'service-accounts.key')}`,
    `--service-account-signing-key-file=${join(dir, 'service-accounts.key')}`,
  ];
}

function controllerManagerArgs({ dir }: Site, kubeconfig: string): string[] {
  return [
    `--kubeconfig=${kubeconfig}`,
    '--leader-elect=false',
    '--secure-port=0',
    '--kube-api-qps=200',
    '--kube-api-burst=400',
    `--root-ca-file=${join(dir, 'apiserver.crt')}`,
    `--service-account-private-key-file=${join(dir, 'service-accounts.key')}`,
    // The default is a system folder, which the controller manager would create.
    `--flex-volume-plugin-dir=${join(dir, 'flex-volumes')}`,
  ];
}

function writeKubeconfig(file: string, { dir, url, token }: Site): void {
  const name = 'kube-reflex-sandbox';
  const authority = readFileSync(join(dir, 'apiserver.crt')).toString('base64');
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster: { server: url, 'certificate-authority-data': authority } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  };
  writeFileSync(file, JSON.stringify(config, null, 2), { mode: 0o600 });
}

async function untilReady(site: Site, crashed: Promise<string>, signal?: AbortSignal): Promise<void> {
  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!(await isReady(site).catch(() => false))) {
    const crash = await Promise.race([crashed, sleep(100, undefined, { signal })]);
    if (crash !== undefined) throw new UserError(crash);
    if (Date.now() > deadline) throw new UserError(`the API server did not become ready; its log is in ${site.dir}`);
  }
}

function isReady({ dir, url, token }: Site): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const ca = readFileSync(join(dir, 'apiserver.crt'));
    const headers = { authorization: `Bearer ${token}` };
    get(`${url}/readyz`, { ca, headers, agent: false, signal: AbortSignal.timeout(2000) }, (response) => {
      resolve(response.resume().statusCode === 200);
    }).on('error', reject);
  });
}
