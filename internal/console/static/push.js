// Push on this node: its load, its slow clients, a user's connections, and a test message.

import { call, can, get } from './api.js';
import { h } from './dom.js';
import { bytes, count, duration, time } from './format.js';
import { card, field, figure, form, grid, live, small, table, toast } from './widgets.js';

export const pushPage = (signal) => [h('h1', null, 'Push'), can('read') && [load(signal), lookUp(signal)], can('publish') && testMessage()];

const connections = (list, whenEmpty) => table(list, (c) => c.client, {
  User: (c) => [h('strong', null, c.user || 'anonymous'), small(c.address)],
  Connected: (c) => [time(c.connected_at), small(c.format)],
  Queued: (c) => h('span', { class: c.slow && 'warn' }, `${count(c.queued_messages)} messages, ${bytes(c.queued_bytes)}`),
  Channels: (c) => h('span', { class: 'wrap' }, (c.subscriptions ?? []).map((s) => s.channel + (s.behind ? ` (${count(s.behind)} behind)` : '')).join(', ')),
}, whenEmpty);

const load = (signal) => live(signal, 1000, async () => {
  const [status, slow] = await Promise.all([get('push', {}, signal), get('push/connections', {}, signal)]);
  return [
    grid(
      figure('Connections on this node', count(status.connections), `${count(status.users)} users`),
      figure('Subscriptions', count(status.subscriptions), `${count(status.channels)} channels; ${count(status.subscriptions_behind)} catching up`),
      figure('Lag', duration(status.lag_seconds * 1000), 'the longest from publish to socket, lately'),
      figure('Slow clients', count(status.slow_connections), `${bytes(status.queued_bytes)} queued in all`)),
    card('Slow clients', connections(slow.connections ?? [], 'Every client is keeping up.')),
  ];
});

function lookUp(signal) {
  let user = '';
  const found = live(signal, 2000, async () => user !== ''
    && connections((await get('push/connections', { user }, signal)).connections ?? [], `User ${user} has no connection to this node.`));
  return card('Look up a user', form(field('User', 'user', { required: true }), 'Look up', (values) => {
    user = values.user.trim();
    return found.refresh();
  }), found);
}

const testMessage = () => card('Send a test message', form([
  field('Channel', 'channel', { required: true, value: 'live:demo' }),
  field('Data, as JSON', 'data', { tag: 'textarea', required: true, wide: true, rows: 3 }, '{"text": "hello"}'),
], 'Publish', async ({ channel, data }) => {
  try {
    JSON.parse(data);
  } catch (error) {
    throw new Error(`The data is not JSON: ${error.message}`);
  }
  // Spliced as typed, so that large numbers keep their digits.
  const { error, result } = await call('POST', 'publish', { body: `{"channel":${JSON.stringify(channel)},"data":${data}}` });
  if (error) throw new Error(error.message);
  toast(result?.offset ? `Published at offset ${result.offset}.` : 'Published.');
}));
