// Signs in, and shows the page that the address names.

import { can, session, signIn, signOut } from './api.js';
import { controlsPage } from './controls.js';
import { h } from './dom.js';
import { linkPage } from './link.js';
import { linksPage } from './links.js';
import { outboxPage } from './outbox.js';
import { overviewPage } from './overview.js';
import { pushPage } from './push.js';
import { button, card, field, form, row, small, stack } from './widgets.js';

const pages = [
  { name: 'overview', title: 'Overview', scopes: ['read'], show: overviewPage },
  { name: 'links', title: 'Links', scopes: ['read', 'links'], show: (signal, query) => (query.has('code') ? linkPage : linksPage)(signal, query) },
  { name: 'push', title: 'Push', scopes: ['read', 'publish'], show: pushPage },
  { name: 'outbox', title: 'Outbox', scopes: ['read', 'deliveries'], show: outboxPage },
  { name: 'controls', title: 'Controls', scopes: ['read'], show: controlsPage },
];

const header = document.getElementById('top');
const main = document.getElementById('page');
const brand = h('span', { class: 'brand' }, h('img', { src: 'console/icon.svg', alt: '', width: 24, height: 24 }), 'Weir');
let leave = new AbortController();

function route() {
  leave.abort();
  leave = new AbortController();
  document.querySelector('dialog')?.close();
  if (!session()) return showSignIn();

  const [name, query] = location.hash.slice(1).split('?');
  const allowed = pages.filter((page) => can(...page.scopes));
  const page = allowed.find((page) => page.name === name) ?? allowed[0];
  document.title = `${page.title} · Weir`;
  header.replaceChildren(brand,
    h('nav', { 'aria-label': 'Pages' }, allowed.map((p) => h('a', { href: `#${p.name}`, 'aria-current': p === page && 'page' }, p.title))),
    h('div', { class: 'who' }, row(small(session().name), button('Sign out', signOut))));
  main.replaceChildren(stack(page.show(leave.signal, new URLSearchParams(query))));
  main.focus({ preventScroll: true });
}

function showSignIn() {
  document.title = 'Sign in · Weir';
  header.replaceChildren(brand);
  main.replaceChildren(h('div', { class: 'narrow' }, card(h('h1', null, 'Sign in'),
    form(field('Admin key', 'key', { type: 'password', required: true, wide: true, autocomplete: 'current-password' }), 'Sign in', ({ key }) => signIn(key.trim())),
    small('The first key is admin.key in the config, or in the data folder. ', h('code', null, 'weir keys add'), ' makes more.'))));
  main.querySelector('input').focus();
}

addEventListener('hashchange', route);
addEventListener('session', route);
route();
