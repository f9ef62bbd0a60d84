// Push: each node's load, this node's slow clients, a user's connections, and a test message.

import { call, can, get } from './api.js';
import { h } from './dom.js';
import { bytes, count, duration, time } from './format.js';
import { card, field, figure, form, grid, live, notice, small, table, toast } from './widgets.js';

export const pushPage = (signal) => [h('h1', null, 'Push'), can('read') && [everyNode(signal), thisNode(signal), lookUp(signal)], can('publish') && testMessage()];

const connections = (list, whenEmpty) => table(list, (c) => c.client, {
  User: (c) => [h('strong', null, c.user || 'anonymous'), small(c.address)],
  Connected: (c) => [time(c.connected_at), small(c.format)],
  Queued: (c) => h('span', { class: c.slow && 'warn' }, `${count(c.queued_messages)} messages, ${bytes(c.queued_bytes)}`),
  Channels: (c) => h('span', { class: 'wrap' }, (c.subscriptions ?? []).map((s) => s.channel + (s.behind ? ` (${count(s.behind)} behind)` : '')).join(', ')),
}, whenEmpty);

const everyNode = (signal) => live(signal, 1000, async () => {
  const overview = await get('overview', {}, signal);
  const nodes = overview.nodes.filter((node) => node.push);
  const total = (name) => count(nodes.reduce((sum, node) => sum + node.push[name], 0));
  return [
    overview.partial && notice('warn', 'The database does not answer, so this is one node alone.'),
    grid(
      figure('Connections', total('connections'), nodes.length === 1 ? 'on 1 node' : `on ${nodes.length} nodes`),
      figure('Slow clients', total('slow_connections'), 'whose socket is full'),
      figure('Lag, p99', duration(overview.services.find((s) => s.name === 'push')?.latency.p99_ms), 'from publish to socket')),
    nodes.length > 1 && card('Nodes', table(nodes, (n) => n.id, {
      'Node': (n) => [h('strong', null, n.id), small(n.host)],
      'Connections': (n) => count(n.push.connections),
      'Slow': (n) => h('span', { class: n.push.slow_connections > 0 && 'warn' }, count(n.push.slow_connections)),
      'Lag, p99': (n) => duration(n.push.lag_p99_ms),
    })),
  ];
});

const thisNode = (signal) => live(signal, 1000, async () => {
  const [status, slow] = await Promise.all([get('push', {}, signal), get('push/connections', {}, signal)]);
  return card('Slow clients on this node', connections(slow.connections ?? [], 'Every client is keeping up.'),
    small(`${count(status.users)} users with ${count(status.subscriptions)} subscriptions to ${count(status.channels)} channels; `,
      `${count(status.subscriptions_behind)} catching up; ${bytes(status.queued_bytes)} queued`));
});

function lookUp(signal) {
  let user = '';
  const found = live(signal, 2000, async () => user !== ''
    && connections((await get('push/connections', { user }, signal)).connections ?? [], `User ${user} has no connection to any node.`));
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
