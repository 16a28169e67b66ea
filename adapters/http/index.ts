export { createHttpClient, type HttpClient, type HttpOptions, type HttpRequest } from './client.ts';
export { HttpError, statusError } from './errors.ts';
export { readCertificates } from './certificates.ts';
export { isListed } from './hosts.ts';
export { proxiesFrom, type Proxies } from './proxy.ts';
export type { HttpResponse } from './response.ts';
