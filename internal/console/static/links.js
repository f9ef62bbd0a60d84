// The list of links: create, search, import and export.

import { call, can, download, get } from './api.js';
import { h, update } from './dom.js';
import { count, time, timeZone } from './format.js';
import { addressOf, linkFields, linkValues, tags } from './link.js';
import { paged } from './paged.js';
import { ask, button, card, checkbox, dialog, field, form, notice, row, select, small, spread, stack, table } from './widgets.js';

export function linksPage(signal, query) {
  const filter = { search: '', tag: query.get('tag') };
  const list = paged(signal, 0, async (cursor) => {
    const { search } = filter;
    let page = { links: [], next: cursor };
    // A search that runs out of time gives what it has, which may be nothing yet.
    do page = await get('links', { ...filter, cursor: page.next }, signal);
    while (page.links.length === 0 && page.next && search === filter.search);
    return [table(page.links, (l) => l.short_url, {
      'Link': (l) => [h('a', { href: addressOf(l) }, h('strong', null, decodeURI(l.short_url).replace(/^https?:\/\//, ''))), h('small', { class: 'clip' }, l.url)],
      'Title and tags': (l) => [h('span', { class: 'clip' }, l.title), tags(l)],
      'Clicks': (l) => count(l.clicks),
      'Created': (l) => time(l.created_at),
    }, filter.search || filter.tag ? 'No link matches.' : 'No links yet. Make one, or import a Bitly, YOURLS or Shlink export.'), page.next];
  });
  let typing;
  const oninput = ({ target }) => {
    filter.search = target.value;
    clearTimeout(typing);
    typing = setTimeout(list.restart, 200);
  };
  return [
    spread(h('h1', null, 'Links'), row(
      can('links') && button('New link', create, { class: 'primary' }),
      can('links') && button('Import', () => importFile(list.restart)),
      button('Export', () => download('links:export', {}, 'links.csv')))),
    card(null,
      field('Search codes, targets, titles and tags', 'search', { type: 'search', maxlength: 200, oninput }),
      filter.tag && small(`Only links tagged ${filter.tag}. `, h('a', { href: '#links' }, 'Show all')),
      list),
  ];
}

async function create() {
  const { domains } = await get('links:domains');
  const [target, ...others] = linkFields({ tags: [], forward_query: true });
  ask('New link', [
    target,
    domains.length > 1 && select('Domain', 'domain', Object.fromEntries(domains.map((d) => [d.domain, d.domain]))),
    field('Code', 'code', { placeholder: 'random' }),
    others,
  ], 'Create', async (values) => {
    location.hash = addressOf(await call('POST', 'links', { json: { ...linkValues(values), code: values.code.trim(), domain: values.domain } }));
  });
}

function importFile(imported) {
  const result = stack();
  dialog('Import links', (close) => [
    small('A CSV export from Bitly, YOURLS, Shlink or Weir. An existing code is never overwritten, so a second run is safe.'),
    form([
      field('File', 'file', { type: 'file', required: true, wide: true }),
      select('Dates like 01/02/2024', 'date_order', { '': 'ask if it matters', 'dmy': 'day first', 'mdy': 'month first' }),
      select('Times without a zone', 'tz', { UTC: 'UTC', [timeZone]: timeZone }),
      checkbox('Only try it, and store nothing', 'dry_run'),
    ], 'Import', async ({ file, dry_run, ...query }) => {
      update(result, small('Importing…'));
      try {
        update(result, report(await call('POST', 'links:import', { query: { ...query, dry_run: dry_run && 'true' }, body: file, headers: { 'Content-Type': 'text/csv' } })));
      } catch (error) {
        update(result);
        throw error;
      } finally {
        imported();
      }
    }, button('Close', close)),
    h('div', { role: 'status' }, result),
  ]);
}

const report = (r) => [
  notice(r.failed ? 'warn' : 'good', `${r.dry_run ? 'Would import' : 'Imported'} ${count(r.imported)}; ${count(r.skipped)} skipped, ${count(r.failed)} failed.`),
  r.unknown_hosts?.length > 0 && small(`These hosts are not configured, so their links go to the default domain: ${r.unknown_hosts.join(', ')}`),
  r.ignored_columns?.length > 0 && small(`These columns were not read: ${r.ignored_columns.join(', ')}`),
  r.failed > 0 && table(r.errors, (e) => e.line, { Line: (e) => e.line, Reason: (e) => h('span', { class: 'wrap' }, e.reason) }),
];
