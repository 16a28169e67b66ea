import { readFile } from 'node:fs/promises';
import { readCertificates } from '../../adapters/http/index.ts';
import { isDnsSubdomain } from '../../adapters/kubernetes/names.ts';
import { loadRegistryConfig } from '../../adapters/registry/index.ts';
import { messageOf, UsageError, UserError } from '../../adapters/runtime/errors.ts';
import { decodeText } from '../../adapters/runtime/text.ts';
import { type Choices, planOf } from '../../deploy/manifests/choices.ts';
import { crdsOf } from '../../deploy/manifests/crds.ts';
import { deployment, notesOn, warningsAbout } from '../../deploy/manifests/index.ts';
import { takesUploads } from '../../deploy/manifests/plan.ts';
import { cdiRoles } from '../../deploy/manifests/user-roles.ts';
import { asYaml } from '../../deploy/manifests/yaml.ts';
import { isTable } from '../../deploy/tables.ts';
import { builtInNames, declaredFunctions } from '../choose.ts';
import type { Flags } from '../flags.ts';

export async function manifests(flags: Flags): Promise<void> {
  if (flags.crds) {
    const isOwn = flags.from !== undefined;
    const functions = isOwn ? await declaredFunctions(flags) : builtInNames(flags).map((name) => ({ name, views: [] }));
    process.stdout.write(asYaml([...crdsOf(functions), ...(takesUploads({ functions }) ? cdiRoles() : [])]));
    return;
  }
  const plan = planOf(await choicesOf(flags));
  for (const warning of warningsAbout(plan)) console.error(`reflex: warning: ${warning}`);
  for (const note of notesOn(plan)) console.error(`reflex: note: ${note}`);
  process.stdout.write(asYaml(deployment(plan)));
}

async function choicesOf(flags: Flags): Promise<Choices> {
  const { image, catalogCache, openshift = false, replicas = 1 } = flags;
  if (!image || /\s/.test(image)) throw new UsageError('pass --image with the reference of the image that you built');
  if (catalogCache && !/^[1-9]\d*[MGT]i?$/.test(catalogCache))
    throw new UsageError('--catalog-cache takes a size, such as 10Gi');
  if (catalogCache && !flags.knative && replicas > 1)
    throw new UsageError('with --no-knative, --catalog-cache is a PVC for one node, so it cannot go with --replicas');
  const hasOwnServer = isTable(flags.from);
  if (hasOwnServer && (!flags.knative || !flags.sourceImage || flags.functions)) {
    throw new UsageError(
      "a table's function is a Knative Service of --image, alone: pass kube-reflex's image as --source-image, and neither --no-knative nor --functions",
    );
  }
  return {
    namespace: flags.systemNamespace,
    image,
    sourceImage: flags.sourceImage,
    functions: await declaredFunctions(flags),
    hasOwnServer,
    requests: flags.requests,
    limits: flags.limits,
    form: !flags.knative ? 'single' : flags.broker ? 'broker' : 'direct',
    replicas,
    ping: flags.ping ?? false,
    openshift,
    monitoring: flags.monitoring ?? false,
    networkPolicy: flags.networkPolicy ?? true,
    catalogCache,
    externalUrl: flags.externalUrl,
    insecureRegistries: flags.insecureRegistry ?? [],
    globalPullSecret: flags.globalPullSecret,
    tlsSecret: tlsSecretOf(flags),
    ...(await registryFiles(flags)),
  };
}

function tlsSecretOf({ tlsSecret, knative }: Flags): string | undefined {
  if (tlsSecret === undefined) return undefined;
  if (knative) {
    throw new UsageError(
      '--tls-secret needs --no-knative. Knative ends TLS itself: enable cluster-local-domain-tls in its ConfigMap config-network',
    );
  }
  if (!isDnsSubdomain(tlsSecret))
    throw new UsageError('--tls-secret takes the name of a Secret in the system namespace');
  return tlsSecret;
}

/** A fault in one shows now, and not at the first pull. */
async function registryFiles({
  insecureRegistry,
  registryCa,
  registriesConf,
}: Flags): Promise<Pick<Choices, 'registryCa' | 'registriesConf'>> {
  try {
    await loadRegistryConfig({ insecure: insecureRegistry, caPath: registryCa, registriesConf });
    return {
      registryCa: registryCa && (await readCertificates(registryCa)).join(''),
      registriesConf: registriesConf && decodeText(await readFile(registriesConf)),
    };
  } catch (error) {
    throw new UserError(messageOf(error));
  }
}
