// Drives the unmodified JavaScript SDK against the server that jssdk_test.go started.
import assert from 'node:assert/strict';
import {on, once} from 'node:events';
import WebSocket from 'ws';

const {format, url, api, key, tokens} = JSON.parse(process.argv[2]);
const binary = format === 'protobuf';
const {Centrifuge} = await import(binary ? 'centrifuge/build/protobuf' : 'centrifuge');
const encode = value => binary ? new TextEncoder().encode(JSON.stringify(value)) : value;
const decode = data => binary ? JSON.parse(new TextDecoder().decode(data)) : data;

async function call(method, body) {
  const answer = await (await fetch(`${api}/${method}`, {method: 'POST', headers: {'X-API-Key': key}, body: JSON.stringify(body, null, 2)})).json();
  assert.equal(answer.error, undefined);
  return answer.result;
}

// events returns a function that awaits the next event of a name.
function events(emitter, name) {
  const queue = on(emitter, name);
  return async () => (await queue.next()).value[0];
}

async function subscribe(client, channel, options) {
  const sub = client.newSubscription(channel, options);
  const watched = {sub, subscribed: events(sub, 'subscribed'), publication: events(sub, 'publication'), join: events(sub, 'join')};
  sub.subscribe();
  return {...watched, first: await watched.subscribed()};
}

const client = new Centrifuge(url, {websocket: WebSocket, timeout: 60000, minReconnectDelay: 10, getToken: async () => tokens.login});
const serverSide = events(client, 'publication');
client.connect();

// durable: a token, a client's publish, presence, history
const channel = `room:${format}`;
const room = await subscribe(client, channel, {getToken: async () => tokens.room});
assert.equal((await room.join()).info.user, 'ann');
await room.sub.publish(encode({n: 1}));
const own = await room.publication();
assert.deepEqual([decode(own.data), Number(own.offset), own.info.user], [{n: 1}, 1, 'ann']);
assert.equal((await room.sub.presenceStats()).numClients, 1);
assert.equal((await room.sub.history({limit: -1})).publications.length, 1);

// recovery of more than one reply, of both kinds of subscription, and only once
client.disconnect();
const publishes = Array.from({length: 500}, (_, i) => ({publish: {channel, data: {n: i + 2, pad: 'x'.repeat(1000)}}}));
await call('batch', {commands: publishes});
await call('publish', {channel: `feed-${format}`, data: 'missed'});
client.connect();
assert.equal((await room.subscribed()).recovered, true);
for (let n = 2; n <= 501; n++) assert.equal(decode((await room.publication()).data).n, n);
assert.equal(decode((await serverSide()).data), 'missed');
await call('disconnect', {user: 'ann', disconnect: {code: 3011, reason: 'force reconnect'}});
assert.equal((await room.subscribed()).recovered, true);
await call('broadcast', {channels: [channel, `feed-${format}`], data: {n: 502}});
assert.deepEqual([decode((await room.publication()).data), decode((await serverSide()).data)], [{n: 502}, {n: 502}]);

// latest, live and acked
await call('publish', {channel: 'state:x#ann', data: format});
assert.equal(decode((await (await subscribe(client, 'state:x#ann')).publication()).data), format);
const live = await subscribe(client, 'live:x#ann');
await call('publish', {channel: 'live:x#ann', data: {text: 'a\nb'}});
assert.deepEqual(decode((await live.publication()).data), {text: 'a\nb'});
const notices = await subscribe(client, `notice:${format}#ann`);
const {id} = await call('publish', {channel: `notice:${format}#ann`, data: 1});
assert.deepEqual([(await notices.publication()).tags.id, (await notices.publication()).tags.id], [id, id]);
await client.rpc('ack', encode({channel: `notice:${format}#ann`, id}));

// a position that is lost, a refusal, and a final disconnect
const lost = await subscribe(client, `lost-${format}#ann`, {since: {offset: 7, epoch: 'other'}});
assert.deepEqual([lost.first.wasRecovering, lost.first.recovered], [true, false]);
await assert.rejects(client.history('room:closed'), {code: 103});
const gone = once(client, 'disconnected');
await call('disconnect', {user: 'ann'});
assert.equal((await gone)[0].code, 3503);
console.log('done');
