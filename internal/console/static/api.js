// Calls the admin API as the signed-in key.

const storageKey = 'weir.session';

/** The key's name and scopes, and the token that goes with the cookie; or null. */
export const session = () => JSON.parse(localStorage.getItem(storageKey));

export const can = (...scopes) => ['admin', ...scopes].some((scope) => session().scopes.includes(scope));

function setSession(value) {
  localStorage.setItem(storageKey, JSON.stringify(value));
  dispatchEvent(new Event('session'));
}

export async function signIn(key) {
  if (!/^[ -~]+$/.test(key)) throw new Error('That is not a valid key.');
  setSession(await call('POST', 'session', { headers: { 'X-API-Key': key } }));
}

export async function signOut() {
  try {
    await send('DELETE', 'session');
  } finally {
    setSession(null);
  }
}

/** Returns a 2xx response, or throws an error that is fit to show. */
export async function send(method, path, { query = {}, json, body = JSON.stringify(json), headers, signal } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const response = await fetch(`api/${path}?${search}`, {
    method, body, signal, cache: 'no-store',
    headers: { 'Content-Type': 'application/json', 'X-CSRF-Token': session()?.csrf_token ?? '', ...headers },
  }).catch((error) => {
    throw signal?.aborted ? error : new Error('Weir does not answer. Is it running, and can you reach it?');
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (session()) setSession(null);
    throw new Error('That key is not valid, or has been revoked.');
  }
  const problem = await response.json().catch(() => ({}));
  const message = problem.detail || `Weir answered ${response.status} ${problem.outcome ?? ''}`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function call(method, path, options) {
  const response = await send(method, path, options);
  return response.status === 204 ? null : response.json();
}

export const get = (path, query, signal) => call('GET', path, { query, signal });

export async function download(path, query, name) {
  const url = URL.createObjectURL(await (await send('GET', path, { query })).blob());
  Object.assign(document.createElement('a'), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
