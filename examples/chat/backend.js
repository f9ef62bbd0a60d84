// The app's own server: it signs tokens and publishes. It holds no WebSocket.
import {createHmac} from 'node:crypto';
import {readFileSync} from 'node:fs';
import {createServer} from 'node:http';
import {json} from 'node:stream/consumers';

const {
  PORT = 3000,
  WEIR_DATA = 'weir-data',
  WEIR_API = 'http://127.0.0.1:8090/api',
  WEIR_PUSH = 'ws://127.0.0.1:8082/connection/websocket',
} = process.env;
const generated = name => readFileSync(`${WEIR_DATA}/${name}`, 'utf8').trim();
const secret = generated('token.secret');
const adminKey = generated('admin.key');

function sign(user) {
  const part = value => Buffer.from(JSON.stringify(value)).toString('base64url');
  const now = Math.floor(Date.now() / 1000);
  const signed = `${part({alg: 'HS256', typ: 'JWT'})}.${part({sub: user, iat: now, exp: now + 600})}`;
  return `${signed}.${createHmac('sha256', secret).update(signed).digest('base64url')}`;
}

async function publish(params) {
  const answer = await fetch(`${WEIR_API}/publish`, {method: 'POST', headers: {'X-API-Key': adminKey}, body: JSON.stringify(params)});
  const {result, error, detail} = await answer.json();
  if (!result) throw new Error(error?.message ?? detail);
  return result;
}

// The page picks the key, so sending again after a failure stores nothing twice.
async function say(user, {text, key}) {
  const data = {user, text: String(text)};
  const {offset} = await publish({channel: 'room:lobby', data, idempotency_key: key});
  await publish({channel: 'state:count', data: offset});
  for (const [, mentioned] of data.text.matchAll(/@(\w+)/g)) {
    await publish({channel: `notice:mentions#${mentioned}`, data, idempotency_key: key});
  }
  return {};
}

const files = {
  '/': ['text/html', 'index.html'],
  '/chat.js': ['text/javascript', 'chat.js'],
  '/centrifuge.js': ['text/javascript', 'node_modules/centrifuge/dist/centrifuge.js'],
};

async function answer(request) {
  const {pathname, searchParams} = new URL(request.url, 'http://localhost');
  if (Object.hasOwn(files, pathname)) {
    const [type, name] = files[pathname];
    return [type, readFileSync(new URL(name, import.meta.url))];
  }
  // A real app takes the user from its own session. This one believes the URL.
  const user = searchParams.get('user');
  if (!/^\w+$/.test(user ?? '')) throw new Error('user must be letters and digits');
  const result = request.method === 'POST' ? await say(user, await json(request)) : {url: WEIR_PUSH, token: sign(user)};
  return ['application/json', JSON.stringify(result)];
}

createServer((request, response) => answer(request).then(
  ([type, body]) => response.writeHead(200, {'Content-Type': `${type}; charset=utf-8`}).end(body),
  error => response.writeHead(400, {'Content-Type': 'text/plain'}).end(error.message),
)).listen(PORT, '127.0.0.1', () => console.log(`Open http://127.0.0.1:${PORT}/?user=ann and http://127.0.0.1:${PORT}/?user=bob`));
