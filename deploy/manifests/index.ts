import { accounts } from './accounts.ts';
import { brokerAndTriggers, pingSources } from './eventing.ts';
import { monitoring } from './monitoring.ts';
import type { Document, Plan } from './plan.ts';
import { mounted } from './pods.ts';
import { CATALOG, profileOf } from './profiles.ts';
import { knativeService } from './services.ts';
import { eventSource } from './source.ts';
import { foreignTable } from './table.ts';
import { userRoles } from './user-roles.ts';

/** The deployment. It holds no CRD and no Namespace, so that deleting it cannot take users' data along. */
export function deployment(plan: Plan): Document[] {
  return [
    ...accounts(plan),
    ...userRoles(plan),
    ...mounted(plan),
    ...foreignTable(plan).documents,
    ...(plan.form === 'single' ? [] : plan.functions.map((fn) => knativeService(plan, fn))),
    ...(plan.form === 'broker' ? brokerAndTriggers(plan) : []),
    ...eventSource(plan),
    ...(plan.ping ? pingSources(plan) : []),
    ...(plan.monitoring ? monitoring(plan) : []),
  ];
}

/** What an administrator should know before applying it. */
export function warningsAbout({ functions, catalogCache, form, openshift, ping, foreign, namespace }: Plan): string[] {
  const names = functions.map(({ name }) => name);
  const flags = ['persistent-volume-claim', 'persistent-volume-write', ...(openshift ? [] : ['securitycontext'])];
  const hasCatalog = names.includes(CATALOG);
  return [
    ...gapsIn(names),
    foreign &&
      names.length === 1 &&
      namespace === 'kube-reflex' &&
      `this replaces any event source in ${namespace}: name the built-in functions that it has with --functions, or choose a --system-namespace`,
    catalogCache && !hasCatalog && `--catalog-cache does nothing without ${CATALOG}`,
    catalogCache &&
      hasCatalog &&
      form !== 'single' &&
      `--catalog-cache needs these Knative features enabled: ${flags.map((flag) => `kubernetes.podspec-${flag}`).join(', ')}`,
    ping && !names.some((name) => profileOf(name).polls) && '--ping does nothing: none of these functions polls',
  ].filter((warning) => typeof warning === 'string');
}

export function gapsIn(names: readonly string[]): string[] {
  return names.flatMap((name) =>
    Object.entries(profileOf(name).needs)
      .filter(([needed]) => !names.includes(needed))
      .map(([needed, job]) => `${name} is incomplete without ${needed}, which it needs for ${job}`),
  );
}
