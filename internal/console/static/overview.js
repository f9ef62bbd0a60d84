// Traffic and dependencies, live, with what is hurting at the top.

import { can, get } from './api.js';
import { lines, meter } from './charts.js';
import { switchButton } from './controls.js';
import { h } from './dom.js';
import { duration, rate, time } from './format.js';
import { card, grid, live, notice, small, spread, table } from './widgets.js';

const keptPoints = 120;
const units = { links: 'requests', gateway: 'requests', push: 'messages', outbox: 'attempts' };
const histories = new Map();

// Returns a function that picks one series from the history of a flow.
function remember(key, flow) {
  const history = [...(histories.get(key) ?? []), flow].slice(-keptPoints);
  histories.set(key, history);
  return (pick) => history.map(pick);
}

export function overviewPage(signal) {
  histories.clear();
  const region = live(signal, 1000, async () => {
    const [overview, { switches }] = await Promise.all([get('overview', {}, signal), get('switches', {}, signal)]);
    const toggle = (dependency) => {
      const found = switches.find((s) => s.name === dependency.name);
      return found && can() && switchButton(found, region.refresh);
    };
    return [
      h('div', { class: 'stack' }, verdict(overview, toggle)),
      grid(overview.services.map(service)),
      card('Dependencies', dependencies(overview.dependencies, toggle)),
      card('Gateway routes', routes(overview.routes)),
      card('Nodes', nodes(overview.nodes)),
    ];
  });
  return [h('h1', null, 'Overview'), region];
}

function verdict({ dependencies, partial }, toggle) {
  const troubled = dependencies.filter((d) => d.trouble);
  return [
    partial && notice('warn', 'The database does not answer, so this is one node alone.'),
    troubled.length === 0 && notice('good', 'Every dependency is healthy.'),
    troubled.map((d) => h('div', { 'data-key': d.name },
      notice(tone(d), spread(h('span', null, h('strong', null, d.name), `: ${d.trouble}`), toggle(d))))),
  ];
}

const tone = (dependency) => (dependency.switched_off ? 'warn' : dependency.trouble ? 'bad' : 'good');

const outcomes = (flow) => Object.entries(flow.by_outcome ?? {}).sort((a, b) => b[1] - a[1])
  .map(([outcome, perSecond]) => `${outcome} ${rate(perSecond)}`).join(' · ');

const trafficChart = (name, series) => lines(`${name}: traffic and failures`, {
  accent: series((f) => f.per_second), bad: series((f) => f.failed_per_second),
});

const latencyChart = (name, series) => lines(`${name}: p99 latency`, { second: series((f) => f.latency.p99_ms) });

function service(flow) {
  const series = remember(`service ${flow.name}`, flow);
  return card(flow.name,
    h('p', { class: 'figure' }, rate(flow.per_second), ' ', h('span', { class: 'unit' }, `${units[flow.name]} a second`)),
    trafficChart(flow.name, series),
    h('small', { class: flow.failed_per_second > 0 && 'bad' }, outcomes(flow) || 'no traffic'),
    latencyChart(flow.name, series),
    small(`p50 ${duration(flow.latency.p50_ms)} · p99 ${duration(flow.latency.p99_ms)}`));
}

function dependencies(list, toggle) {
  const classTone = (name) => ({ online: 'accent', batch: 'second' })[name] ?? 'warn';
  return table(list, (d) => d.name, {
    'Name': (d) => h('strong', { class: d.trouble && tone(d) }, d.name),
    'Calls a second': (d) => [rate(d.per_second), d.failed_per_second > 0 && h('small', { class: 'bad' }, `${rate(d.failed_per_second)} failing`)],
    'Trend': (d) => trafficChart(d.name, remember(`dependency ${d.name}`, d)),
    'Slots in use': (d) => [
      `${d.in_flight} of ${d.limit}`, d.limit < d.max_in_flight && ` (ceiling ${d.max_in_flight})`,
      meter('Slots in use by class', d.limit, d.classes.map((c) => [classTone(c.name), c.in_flight])),
      small(d.classes.map((c) => `${c.name} ${c.in_flight}`).join(' · '), d.queued > 0 && ` · ${d.queued} queued`),
    ],
    'Wait / run, p99': (d) => [
      `${duration(d.wait.p99_ms)} / ${duration(d.run.p99_ms)}`,
      meter('Queue wait against run time', d.wait.p99_ms + d.run.p99_ms, [['warn', d.wait.p99_ms], ['accent', d.run.p99_ms]]),
    ],
    'Breaker': (d) => h('span', { class: d.breaker !== 'closed' && 'bad' }, d.breaker),
    'Timeout': (d) => [duration(d.timeout_ms), d.suggested_timeout_ms && small(`suggested ${duration(d.suggested_timeout_ms)}`)],
    '': toggle,
  });
}

function routes(list) {
  const series = new Map(list.map((flow) => [flow, remember(`route ${flow.name}`, flow)]));
  return table(list, (f) => f.name, {
    'Route': (f) => h('strong', null, f.name),
    'A second': (f) => [rate(f.per_second), h('small', { class: f.failed_per_second > 0 && 'bad' }, outcomes(f))],
    'Traffic': (f) => trafficChart(f.name, series.get(f)),
    'Fallbacks a second': (f) => h('span', { class: f.fallbacks_per_second > 0 && 'warn' }, rate(f.fallbacks_per_second)),
    'p50 / p99': (f) => `${duration(f.latency.p50_ms)} / ${duration(f.latency.p99_ms)}`,
    'Latency': (f) => latencyChart(f.name, series.get(f)),
  }, 'No routes yet. Add them under gateway.routes in weir.yaml; Weir picks them up without a restart.');
}

const nodes = (list) => table(list, (n) => n.id, {
  Node: (n) => [h('strong', null, n.id), small(n.host)],
  Services: (n) => n.services.join(', '),
  Version: (n) => n.version,
  Started: (n) => time(n.started_at),
  State: (n) => (n.draining ? h('span', { class: 'warn' }, 'draining') : 'serving'),
});
