// One link: its settings, QR code and statistics.

import { call, can, download, get, send } from './api.js';
import { columns, meter } from './charts.js';
import { h } from './dom.js';
import { count, time, timeZone } from './format.js';
import { ask, button, card, checkbox, empty, field, grid, live, row, select, small, spread, toast } from './widgets.js';

export const addressOf = ({ domain, code }) => `#links?${new URLSearchParams({ domain, code })}`;

export const tags = (link) => row(link.tags.map((tag) => h('a', { class: 'tag', href: `#links?${new URLSearchParams({ tag })}` }, tag)));

// A datetime-local input wants local time without a zone.
const localInput = (text) => text && new Date(Date.parse(text) - new Date(text).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

export const linkFields = (link) => [
  field('Target URL', 'url', { required: true, wide: true, value: link.url, inputmode: 'url', placeholder: 'https://' }),
  field('Title', 'title', { value: link.title }),
  field('Tags, with commas between', 'tags', { value: link.tags.join(', ') }),
  field('Expires', 'expires_at', { type: 'datetime-local', value: localInput(link.expires_at) }),
  field('Most clicks', 'max_clicks', { type: 'number', min: 1, value: link.max_clicks, placeholder: 'no limit' }),
  checkbox('Pass the visitor’s query on to the target', 'forward_query', link.forward_query),
];

export const linkValues = (values) => ({
  url: values.url,
  title: values.title,
  tags: values.tags.split(',').map((tag) => tag.trim()).filter(Boolean),
  expires_at: values.expires_at ? new Date(values.expires_at).toISOString() : null,
  max_clicks: values.max_clicks ? Number(values.max_clicks) : null,
  forward_query: Boolean(values.forward_query),
});

export function linkPage(signal, address) {
  const path = `links/${encodeURIComponent(address.get('code'))}`;
  const query = { domain: address.get('domain') };
  let qr;
  signal.addEventListener('abort', () => URL.revokeObjectURL(qr));
  const details = live(signal, 5000, async () => {
    const link = await get(path, query, signal);
    qr ??= URL.createObjectURL(await (await send('GET', `${path}/qr`, { query, signal })).blob());
    const save = (format) => button(format.toUpperCase(), () => download(`${path}/qr`, { ...query, format, size: 1024 }, `${link.code}.${format}`));
    return [
      spread(h('h1', null, link.short_url), row(
        navigator.clipboard && button('Copy', () => navigator.clipboard.writeText(link.short_url).then(() => toast('Copied.'))),
        can('links') && [button('Edit', () => edit(link, path, details.refresh)), button('Delete', () => remove(link, path), { class: 'danger' })])),
      grid(
        card(link.title || 'Target', h('p', { class: 'wrap' }, link.url), tags(link),
          small(`Created ${time(link.created_at)}`, link.expires_at && ` · expires ${time(link.expires_at)}`)),
        card('Clicks', h('p', { class: 'figure' }, count(link.clicks), link.max_clicks && ` of ${count(link.max_clicks)}`),
          small(`and ${count(link.bot_clicks)} from bots and previews`)),
        card(spread(h('h2', null, 'QR code'), row(save('png'), save('svg'))), h('img', { class: 'qr', src: qr, alt: `QR code of ${link.short_url}` }))),
    ];
  });
  return [h('a', { href: '#links' }, '← All links'), details, statistics(signal, path, query)];
}

// Only what changed is sent: the form cannot hold every value exactly, such as an expiry's seconds.
function edit(link, path, saved) {
  const fields = linkFields(link);
  const before = linkValues(Object.fromEntries(new FormData(h('form', null, linkFields(link)))));
  ask(`Edit ${link.code}`, fields, 'Save', async (values) => {
    const json = Object.fromEntries(Object.entries(linkValues(values)).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name])));
    await call('PATCH', path, { query: { domain: link.domain }, json, headers: { 'If-Match': link.etag } }).catch((error) => {
      throw error.status === 412 ? new Error('Someone else has changed this link. Cancel, and edit it again.') : error;
    });
    await saved();
  });
}

function remove(link, path) {
  ask(`Delete ${link.short_url} and its statistics?`, [], 'Delete', async () => {
    await call('DELETE', path, { query: { domain: link.domain }, headers: { 'If-Match': link.etag } });
    location.hash = '#links';
  });
}

function statistics(signal, path, address) {
  let period = '30d';
  const region = live(signal, 10_000, async () => {
    const byHour = period === '48h';
    const from = byHour ? '' : new Date(Date.now() - (parseInt(period) - 1) * 86_400_000).toISOString();
    const stats = await get(`${path}/stats`, { ...address, by: byHour ? 'hour' : 'day', from, tz: timeZone }, signal);
    const when = (point) => (byHour ? time(point.start) : new Date(point.start).toLocaleDateString(undefined, { dateStyle: 'medium' }));
    if (stats.clicks + stats.bot_clicks === 0) return card(null, empty('No clicks in this period. Imported totals have no times, so they are not charted.'));
    return [
      card(spread(h('h2', null, `${count(stats.clicks)} clicks`), small(`at most ${count(Math.max(...stats.series.map((p) => p.clicks)))} ${byHour ? 'an hour' : 'a day'}; bots in grey`)),
        columns('Clicks over time', stats.series.map((p) => ({ title: `${when(p)}: ${p.clicks}, and ${p.bot_clicks} from bots`, parts: { accent: p.clicks, muted: p.bot_clicks } }))),
        spread(small(when(stats.series[0])), small(when(stats.series.at(-1))))),
      grid(Object.entries({ Referrers: stats.referrers, Devices: stats.devices, Browsers: stats.browsers, Countries: stats.countries })
        .map(([title, counts]) => card(title, (counts ?? []).slice(0, 10).map(({ name, clicks }) => h('div', null,
          spread(h('span', { class: 'wrap' }, name || 'unknown'), count(clicks)), meter(`Share of ${name}`, stats.clicks, [['accent', clicks]])))))),
    ];
  });
  const onchange = ({ target }) => {
    period = target.value;
    region.refresh();
  };
  return [select(`Statistics, in ${timeZone} time`, 'period', { '30d': 'Last 30 days', '48h': 'Last 48 hours', '90d': 'Last 90 days', '365d': 'Last year' }, { onchange }), region];
}
