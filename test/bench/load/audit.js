// Counts one account's requests from the API server's audit log, so that every controller is counted alike.
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../../support/cleanup.js';
import { untilSteady } from './steady.js';

const ACCOUNT = { namespace: 'default', name: 'measured' };
const RBAC = 'rbac.authorization.k8s.io';
/** Longer than the pauses of a controller that still has work. */
const QUIET_MS = 3000;

const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', verbs: ['watch'] },
    { level: 'None', resources: [{ group: 'coordination.k8s.io' }] },
    { level: 'Metadata', users: [`system:serviceaccount:${ACCOUNT.namespace}:${ACCOUNT.name}`] },
  ],
};

export class Audit {
  #folder = scratchFolder();
  #log = join(this.#folder, 'log');

  apiServerArgs() {
    const policy = join(this.#folder, 'policy.json');
    writeFileSync(policy, JSON.stringify(POLICY));
    // A rotation would move the marks.
    return [`--audit-policy-file=${policy}`, `--audit-log-path=${this.#log}`, '--audit-log-maxsize=100000'];
  }

  /** Resolves with the kubeconfig of the account that is counted. */
  async addAccount(cluster) {
    await cluster.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: ACCOUNT });
    await cluster.create({
      apiVersion: `${RBAC}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name: ACCOUNT.name },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', ...ACCOUNT }],
    });
    const address = { apiVersion: 'v1', resource: 'serviceaccounts', subresource: 'token', ...ACCOUNT };
    const { status } = await cluster.api.create(address, { spec: { expirationSeconds: 86_400 } });
    return cluster.kubeconfigWith({ user: { token: status.token } });
  }

  mark() {
    return statSync(this.#log).size;
  }

  /** Resolves, with a mark, once requests have ceased. */
  quiet() {
    return untilSteady(() => this.mark(), QUIET_MS);
  }

  since(mark) {
    const lines = readFileSync(this.#log).subarray(mark).toString().split('\n').slice(0, -1);
    return lines.map((line) => {
      const {
        verb,
        objectRef: { resource, subresource, namespace } = {},
        requestURI,
        responseStatus,
      } = JSON.parse(line);
      const limit = Number(/[?&]limit=(\d+)/.exec(requestURI)?.[1] ?? Infinity);
      return { verb, resource, subresource, namespace, limit, code: responseStatus?.code };
    });
  }
}

/** The requests for each of `count` targets. BENCH_VERBOSE prints what they were. */
export function forEachOf(count, requests, title) {
  if (process.env.BENCH_VERBOSE) {
    const tally = new Map();
    for (const { verb, resource = '(discovery)', subresource, code } of requests) {
      const kind = `${verb} ${resource}${subresource ? `/${subresource}` : ''}${code >= 400 ? ` ${code}` : ''}`;
      tally.set(kind, (tally.get(kind) ?? 0) + 1);
    }
    console.error(`${title}: ${requests.length} requests for ${count}`);
    for (const [kind, sum] of [...tally].sort((a, b) => b[1] - a[1]))
      console.error(`${(sum / count).toFixed(2).padStart(8)}  ${kind}`);
  }
  return requests.length / count;
}
