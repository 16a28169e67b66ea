import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { messageOf, UserError } from '../adapters/runtime/errors.ts';

const NAMES = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl'] as const;
const CONDA_PACKAGES = ['etcd', 'kubernetes-server', 'kubernetes-client'];
const INSTALLERS = ['micromamba', 'mamba', 'conda'];
const KIND_INSTEAD = 'use a kind cluster: "kind create cluster", then "reflex run --context kind-kind"';

/** The path of each program that a control plane needs. */
export type Programs = Record<(typeof NAMES)[number], string>;

/** Finds the programs on this machine, or installs them from conda-forge into the user's cache. */
export async function findPrograms(announce: (line: string) => void, signal?: AbortSignal): Promise<Programs> {
  const cache = cacheOf('control-plane');
  const path = (process.env.PATH ?? '').split(delimiter);
  const folders = [process.env.KUBEBUILDER_ASSETS ?? '', ...path, join(cache, 'bin')];
  const missing = (): string[] => NAMES.filter((name) => !locate(name, folders));

  if (missing().length > 0) {
    const installer = chooseInstaller(missing(), path);
    announce(`Installing ${CONDA_PACKAGES.join(', ')} from conda-forge into ${cache} (once)`);
    await install(installer, cache, CONDA_PACKAGES, signal).catch((error: unknown) => {
      throw new UserError(`${messageOf(error)}; or ${KIND_INSTEAD}`);
    });
    if (missing().length > 0) throw new UserError(`${cache} lacks ${missing().join(', ')}; delete it and try again`);
    announce('Installed. There is no environment to activate.');
  }
  // A kubectl from beside the API server has its version; one from elsewhere may be too far off.
  const beside = dirname(locate('kube-apiserver', folders) ?? '');
  return Object.fromEntries(NAMES.map((name) => [name, locate(name, [beside, ...folders])])) as Programs;
}

/** The path of any other program, found or installed in the same way. */
export async function findProgram(name: string, condaPackage = name): Promise<string> {
  const [cache, path] = [cacheOf(name), (process.env.PATH ?? '').split(delimiter)];
  const installer = installerIn(path);
  if (installer && !existsSync(cache)) await install(installer, cache, [condaPackage]);
  // One from the system may be too old.
  const program = locate(name, [join(cache, 'bin'), ...path]);
  if (!program) throw new UserError(`${name} is not on PATH. Install micromamba and it is fetched`);
  return program;
}

function cacheOf(name: string): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kube-reflex', name);
}

function installerIn(path: readonly string[]): string | undefined {
  return INSTALLERS.map((name) => locate(name, path)).find(Boolean);
}

export function locate(name: string, folders: readonly string[]): string | undefined {
  return folders
    .filter(Boolean)
    .map((folder) => resolve(folder, name))
    .find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function chooseInstaller(missing: readonly string[], path: readonly string[]): string {
  const needs = `the sandbox needs ${missing.join(', ')} on PATH or in KUBEBUILDER_ASSETS`;
  if (process.platform !== 'linux') {
    throw new UserError(`${needs}, and conda-forge has no build for ${process.platform}; or ${KIND_INSTEAD}`);
  }
  const installer = installerIn(path);
  if (!installer) throw new UserError(`${needs}. Install micromamba and it fetches them; or ${KIND_INSTEAD}`);
  return installer;
}

/** Installs beside `cache` and renames, so that an interrupted or concurrent install leaves no half of one. */
async function install(
  installer: string,
  cache: string,
  packages: readonly string[],
  signal?: AbortSignal,
): Promise<void> {
  mkdirSync(dirname(cache), { recursive: true });
  const staging = mkdtempSync(`${cache}-`);
  const prefix = join(staging, 'env');
  const args = ['create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...packages];
  try {
    // It draws progress bars only if it has the terminal itself, and micromamba takes their width from stdin.
    const child = spawn(installer, args, { signal, stdio: ['inherit', process.stderr.fd, 'inherit'] });
    await once(child, 'close');
    if (child.exitCode !== 0) throw new Error(child.signalCode ?? `exit code ${String(child.exitCode)}`);
    if (!existsSync(cache)) renameSync(prefix, cache);
  } catch (error) {
    throw new UserError(`${installer} could not install ${packages.join(', ')} (${messageOf(error)})`);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}
