// The outbox: its backlog, and the deliveries that wait for an operator.

import { call, can, get, send } from './api.js';
import { h } from './dom.js';
import { bytes, count, duration, time } from './format.js';
import { paged } from './paged.js';
import { ask, button, card, dialog, live, row, small, table, toast } from './widgets.js';

export function outboxPage(signal) {
  const refresh = () => Promise.all([backlog.refresh(), parked.refresh()]);
  const backlog = live(signal, 2000, async () => table((await get('deliveries:backlog', {}, signal)).queues, (q) => `${q.source} ${q.lane}`, {
    'Source': (q) => [h('strong', null, q.source), !q.configured && h('small', { class: 'bad' }, 'not in this node’s config')],
    'Lane': (q) => q.lane,
    'Waiting': (q) => [count(q.waiting), small(`the source’s limit is ${count(q.max_backlog)}`)],
    'Size': (q) => bytes(q.bytes),
    'Oldest': (q) => duration(q.oldest_age_seconds * 1000),
    'Parked': (q) => h('span', { class: q.parked > 0 && 'warn' }, count(q.parked)),
    '': (q) => q.parked > 0 && can('deliveries') && button('Retry all parked', () => retryAll(q).finally(refresh)),
  }, 'Nothing is waiting. Deliveries come from POST /api/deliveries, or from a gateway part.'));

  const parked = paged(signal, 5000, async (cursor) => {
    const page = await get('deliveries', { state: 'parked', cursor }, signal);
    const act = async (d, verb, done) => {
      await call('POST', `deliveries/${d.id}/${verb}`);
      toast(done);
      await refresh();
    };
    return [table(page.deliveries, (d) => d.id, {
      'Target': (d) => [h('strong', { class: 'clip' }, `${d.source} ${d.path}`), small(d.id)],
      'Accepted': (d) => time(d.accepted_at),
      'Attempts': (d) => count(d.attempts),
      'Last answer': ({ last_attempt: last }) => last && [last.status ?? last.outcome, h('small', { class: 'clip' }, last.answer?.slice(0, 80))],
      '': (d) => row(button('Show', () => show(d.id)), can('deliveries') && [
        button('Retry', () => act(d, 'retry', 'It will be sent again.')),
        button('Discard', () => ask('Discard this delivery? It will never be sent.', [], 'Discard', () => act(d, 'discard', 'Discarded.')), { class: 'danger' }),
      ]),
    }, 'Nothing is parked. A delivery is parked when its target refuses it with a 4xx.'), page.next];
  });
  return [h('h1', null, 'Outbox'), card('Backlog', backlog), card('Parked', parked)];
}

async function retryAll({ source, lane }) {
  let total = 0;
  let cursor;
  do {
    const { changed, next } = await call('POST', 'deliveries:retry', { json: { source, lane, cursor } });
    total += changed;
    cursor = next;
  } while (cursor);
  toast(`${count(total)} will be sent again.`);
}

// Keeps a number as it was written: as a double, 9007199254740993 would show as another order.
const keepDigits = (_, value, parsed) => (typeof value === 'number' && parsed?.source ? JSON.rawJSON(parsed.source) : value);

async function show(id) {
  const d = JSON.parse(await (await send('GET', `deliveries/${id}`)).text(), keepDigits);
  dialog(`${d.source} ${d.path}`, (close) => [
    small('Body'), h('pre', null, JSON.stringify(d.body, null, 2)),
    small('Last answer'), h('pre', null, d.last_attempt?.answer ?? 'none'),
    row(button('Close', close)),
  ]);
}
