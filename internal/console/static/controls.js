// Switches, blocks and the back-off order, and who changed them.

import { call, can, get } from './api.js';
import { h } from './dom.js';
import { time } from './format.js';
import { ask, button, card, empty, field, live, notice, select, small, spread, table, toast } from './widgets.js';

const terms = () => [
  select('For', 'for', { '': 'until it is lifted', '5m': '5 minutes', '15m': '15 minutes', '1h': '1 hour', '24h': '1 day' }),
  field('Reason', 'reason', { maxlength: 500 }),
];

const origin = (control) => control.by && [`${control.by}, ${time(control.at)}`, small(control.reason)];
const until = (control) => (control.until ? time(control.until) : control.by && 'it is lifted');

async function change(method, path, options, done, refresh) {
  await call(method, path, options);
  toast(done);
  await refresh();
}

export function switchButton({ name, on }, refresh) {
  const set = (json) => change('PUT', `switches/${encodeURIComponent(name)}`, { json }, `${name} is ${json.on ? 'on' : 'off'}.`, refresh);
  if (!on) return button('Switch on', () => set({ on: true }), { 'aria-label': `Switch on ${name}` });
  return button('Switch off', () => ask(`Switch off ${name} on every node?`, terms(), 'Switch off', (values) => set({ on: false, ...values })),
    { class: 'danger', 'aria-label': `Switch off ${name}` });
}

export function controlsPage(signal) {
  const region = live(signal, 2000, async () => {
    const [{ switches }, { blocks }, order] = await Promise.all(['switches', 'blocks', 'backoff'].map((path) => get(path, {}, signal)));
    return [switchesCard(switches, refresh), blocksCard(blocks, refresh), backOffCard(order, refresh)];
  });
  // Apart from the rest, which still shows while the database is down.
  const records = live(signal, 5000, async () => table((await get('controls/records', {}, signal)).records, (r) => r.at, {
    Change: (r) => h('span', { class: 'wrap' }, r.action), When: (r) => time(r.at), By: (r) => r.by, Reason: (r) => h('span', { class: 'wrap' }, r.reason),
  }, 'Nothing has been changed yet.'));
  function refresh() {
    return Promise.all([region.refresh(), records.refresh()]);
  }
  return [h('h1', null, 'Controls'), region, card('Who changed what', records)];
}

const switchesCard = (switches, refresh) => card('Switches', table(switches, (s) => s.name, {
  'Name': (s) => h('strong', null, s.name),
  'State': (s) => h('span', { class: s.on ? 'good' : 'warn' }, s.on ? 'on' : 'off'),
  'Until': until,
  'Set by': origin,
  '': (s) => can() && switchButton(s, refresh),
}, 'No switches yet. Every source in weir.yaml is one, and so is each name that a part gives as its switch.'));

function blocksCard(blocks, refresh) {
  const add = () => ask('Block on every public listener', [
    select('Kind', 'kind', { address: 'Address or range', user: 'User' }), field('Who', 'who', { required: true, placeholder: '203.0.113.0/24' }), terms(),
  ], 'Block', ({ kind, who, ...values }) => change('POST', 'blocks', { json: { [kind]: who.trim(), ...values } }, 'Blocked.', refresh));
  return card(spread(h('h2', null, 'Blocks'), can() && button('Add a block', add)), table(blocks, (b) => `${b.address} ${b.user}`, {
    'Who': (b) => h('strong', null, b.address ?? `user ${b.user}`),
    'Until': until,
    'Set by': origin,
    '': ({ address, user }) => can() && button('Lift', () => change('DELETE', 'blocks', { query: { address, user } }, 'Lifted.', refresh)),
  }, 'Nobody is blocked.'));
}

function backOffCard(order, refresh) {
  const give = () => ask('Send a share of requests away', [
    field('Percent of requests', 'percent', { type: 'number', min: 1, max: 100, value: 30, required: true }),
    field('Retry-After, in seconds', 'seconds', { type: 'number', min: 1, max: 3600, value: 10, required: true }),
    select('On', 'service', { '': 'every service', 'links': 'links', 'gateway': 'gateway', 'push': 'push' }), terms(),
  ], 'Order back-off', ({ percent, seconds, service, ...values }) => change('PUT', 'backoff', {
    json: { share: percent / 100, retry_after: Number(seconds), services: service ? [service] : undefined, ...values },
  }, 'The order is in force.', refresh));
  return card(spread(h('h2', null, 'Back-off'), can() && button('Give an order', give)),
    order.share === 0 ? empty('No order is in force. One answers a share of requests with 429, to calm clients that keep refreshing.')
      : notice('warn', spread(
        `${Math.round(order.share * 100)}% of requests to ${order.services?.join(' and ') ?? 'every service'} are told to wait ${order.retry_after} s, until ${until(order)}.`,
        can() && button('Lift the order', () => change('DELETE', 'backoff', {}, 'Lifted.', refresh)))));
}
