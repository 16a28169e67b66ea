import { CompressionError } from '../../adapters/compression/index.ts';
import { HttpError } from '../../adapters/http/index.ts';
import { RegistryError } from '../../adapters/registry/index.ts';
import { codeOf, messageOf } from '../../adapters/runtime/errors.ts';
import { CAN_RETRY, type FailureReason, type ImportResult } from './contract/result.ts';

const REGISTRY_REASONS: Partial<Record<string, FailureReason>> = {
  InvalidReference: 'InvalidRequest',
  InvalidPullSecret: 'InvalidCredentials',
};

const DEVICE_ADVICE = "set device_ownership_from_security_context in the node's containerd or CRI-O";

/** Its message ends up in a condition, so it holds no credential, and no path or query of a URL. */
export class JobFailure extends Error {
  constructor(
    readonly reason: FailureReason,
    message: string,
  ) {
    super(message);
  }
}

export function resultOf(error: unknown): ImportResult {
  const { reason, message } = explain(error);
  return { succeeded: false, reason, message, retry: CAN_RETRY[reason] };
}

export function explain(error: unknown): JobFailure {
  const message = messageOf(error);
  if (error instanceof JobFailure) return error;
  if (error instanceof HttpError) return new JobFailure('DownloadFailed', message);
  if (error instanceof RegistryError) {
    return new JobFailure(
      REGISTRY_REASONS[error.code] ?? (error.retryable ? 'DownloadFailed' : 'InvalidImage'),
      message,
    );
  }
  if (error instanceof CompressionError) {
    return new JobFailure(error.code === 'Truncated' ? 'DownloadFailed' : 'InvalidImage', message);
  }
  switch (codeOf(error)) {
    case 'ENOSPC':
    case 'EDQUOT':
      return new JobFailure('NoSpace', `the volume is full (${message})`);
    case 'EACCES':
    case 'EPERM':
    case 'EROFS': {
      const denied = `UID ${String(process.getuid?.())} may not write to its volumes (${message})`;
      const isDevice = (error as NodeJS.ErrnoException).path?.startsWith('/dev/');
      return new JobFailure('Error', isDevice ? `${denied}; ${DEVICE_ADVICE}` : denied);
    }
    default:
      return new JobFailure('Error', message);
  }
}
