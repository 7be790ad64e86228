// Calls Kiln's HTTP API. Addresses are relative, so the page works under a proxy's prefix.

const TOKEN_KEY = `kiln-token ${new URL(".", location.href).pathname}`;

export class ApiError extends Error {
  /** 0 if no answer came. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export interface Answer<Data> {
  data: Data;
  warnings?: string[];
  infos?: string[];
}

export type Fields = Record<string, string | number | readonly string[] | null | undefined>;

/** Fires "unauthorized" when the server asks for a token. */
export const apiEvents = new EventTarget();

export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (secret: string): void => sessionStorage.setItem(TOKEN_KEY, secret),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

export function searchParams(fields: Fields): URLSearchParams {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) {
    for (const one of [value ?? []].flat()) params.append(name, String(one));
  }
  return params;
}

async function causeOf(response: Response): Promise<string> {
  const body = (await response.json().catch(() => null)) as { error?: string } | null;
  return body?.error ?? `The server answered ${response.status} ${response.statusText}.`;
}

/** Throws ApiError unless it succeeds. */
export async function request(path: RequestInfo, init: RequestInit = {}): Promise<Response> {
  const secret = token.get();
  const headers = new Headers(init.headers);
  if (secret !== null) headers.set("Authorization", `Bearer ${secret}`);
  const response = await fetch(path, { ...init, headers }).catch((error: unknown) => {
    throw init.signal?.aborted ? error : new ApiError(0, "Kiln cannot be reached.");
  });
  if (response.ok) return response;
  const cause = await causeOf(response);
  if (response.status === 401 && secret === token.get()) apiEvents.dispatchEvent(new Event("unauthorized"));
  throw new ApiError(response.status, cause);
}

export async function get<Data>(route: string, signal?: AbortSignal): Promise<Data> {
  const response = await request(`api/v1/${route}`, { signal });
  return ((await response.json()) as Answer<Data>).data;
}

export async function post<Data>(route: string, fields: Fields, signal?: AbortSignal): Promise<Answer<Data>> {
  const response = await request(`api/v1/${route}`, { method: "POST", body: searchParams(fields), signal });
  return (await response.json()) as Answer<Data>;
}
