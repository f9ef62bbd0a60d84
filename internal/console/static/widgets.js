// The pieces that pages are made of.

import { h, update } from './dom.js';

export const stack = (...children) => h('div', { class: 'stack' }, children);
export const grid = (...children) => h('div', { class: 'grid' }, children);
export const row = (...children) => h('div', { class: 'row' }, children);
export const spread = (...children) => h('div', { class: 'row spread' }, children);
export const small = (...children) => h('small', null, children);
export const empty = (...children) => h('p', { class: 'empty' }, children);
export const card = (title, ...children) => h('section', { class: 'card' }, typeof title === 'string' ? h('h2', null, title) : title, children);
export const figure = (title, value, note) => card(title, h('p', { class: 'figure' }, value), note && small(note));
export const notice = (tone, ...children) => h('div', { class: `notice ${tone}`, role: tone === 'bad' && 'alert' }, children);

/** columns maps each heading to its cell. key tells rows apart across refreshes. */
export function table(items, key, columns, whenEmpty) {
  if (items.length === 0) return empty(whenEmpty);
  const entries = Object.entries(columns);
  return h('div', { class: 'scroll' }, h('table', null,
    h('thead', null, h('tr', null, entries.map(([heading]) => h('th', { scope: 'col' }, heading)))),
    h('tbody', null, items.map((item) => h('tr', { 'data-key': key(item) },
      entries.map(([heading, cell]) => h('td', { 'data-label': heading }, cell(item))))))));
}

let toastTimer;

export function toast(text) {
  const box = document.getElementById('toast');
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), 6000);
}

// The button keeps the focus, which disabling it would lose.
async function whileBusy(element, work) {
  if (element.ariaDisabled) return;
  element.ariaDisabled = 'true';
  try {
    await work();
  } finally {
    element.ariaDisabled = null;
  }
}

export function button(text, action, attributes) {
  const onclick = (event) => whileBusy(event.currentTarget, action).catch((error) => toast(error.message));
  return h('button', { type: 'button', onclick, ...attributes }, text);
}

export function field(label, name, { wide, tag = 'input', ...attributes } = {}, ...children) {
  return h('label', { class: wide && 'wide' }, label, h(tag, { name, autocomplete: 'off', ...attributes }, children));
}

/** options maps each value to its text. */
export const select = (label, name, options, attributes) =>
  field(label, name, { tag: 'select', ...attributes }, Object.entries(options).map(([value, text]) => h('option', { value }, text)));

export const checkbox = (label, name, checked) =>
  h('label', { class: 'check wide' }, h('input', { type: 'checkbox', name, checked }), label);

/** submit gets the fields' values and the form. What it throws is shown in the form. */
export function form(fields, verb, submit, ...otherButtons) {
  const go = h('button', { class: 'primary' }, verb);
  const element = h('form', { onsubmit }, fields, row(go, otherButtons));
  async function onsubmit(event) {
    event.preventDefault();
    element.querySelector('.notice')?.remove();
    try {
      await whileBusy(go, () => submit(Object.fromEntries(new FormData(element)), element));
    } catch (error) {
      element.append(notice('bad', error.message));
    }
  }
  return element;
}

/** Opens a modal dialog; content gets the function that closes it. */
export function dialog(title, content) {
  const element = h('dialog', { 'aria-label': title, onclose: () => element.remove() });
  element.append(stack(h('h2', { class: 'wrap' }, title), content(() => element.close())));
  document.body.append(element);
  element.showModal();
}

/** A dialog with a form, which closes once submit has succeeded. */
export function ask(title, fields, verb, submit) {
  dialog(title, (close) => form(fields, verb, async (values) => {
    await submit(values);
    close();
  }, button('Cancel', close)));
}

/**
 * A region that shows what render returns, again after every period (if any)
 * and on .refresh(), until signal aborts. A failure is shown above the last
 * good content.
 */
export function live(signal, period, render) {
  const failure = h('div');
  const content = stack(empty('Loading…'));
  let timer;
  let latest = 0;
  let shown = false;
  async function refresh() {
    clearTimeout(timer);
    const mine = ++latest;
    if (signal.aborted) return;
    const result = await render().then((nodes) => ({ nodes }), (error) => ({ error }));
    if (mine !== latest || signal.aborted) return;
    update(failure, result.error && notice('bad', result.error.message, shown && ' What is shown may be out of date.'));
    if (!result.error || !shown) update(content, result.nodes);
    shown ||= !result.error;
    if (period) timer = setTimeout(refresh, document.hidden ? 10_000 : period);
  }
  refresh();
  return Object.assign(stack(failure, content), { refresh });
}
