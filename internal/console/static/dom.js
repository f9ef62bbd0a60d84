// Builds and updates elements. Strings only ever become text nodes.

const svgTags = new Set(['svg', 'path', 'rect', 'title']);

/** h('a', {href, onclick}, 'text', ...) makes an element. False and null are left out. */
export function h(tag, attributes, ...children) {
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith('on')) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/**
 * Makes parent show children while keeping the nodes that are alike, so that a
 * refresh takes neither the focus nor a click in progress. Nodes with different
 * data-key are never alike: a button cannot turn into another row's.
 */
export function update(parent, ...children) {
  patchChildren(parent, h('div', null, children));
}

const keyOf = (node) => node.dataset?.key;

function patchChildren(parent, wanted) {
  const next = [...wanted.childNodes];
  const keys = new Set(next.map(keyOf));
  next.forEach((node, i) => {
    // A row stays in place, with its focus, while others come and go above it.
    while (parent.childNodes[i] && keyOf(parent.childNodes[i]) !== undefined && !keys.has(keyOf(parent.childNodes[i]))) parent.childNodes[i].remove();
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.nodeName === node.nodeName && keyOf(old) === keyOf(node)) patch(old, node);
    else if (keyOf(old) !== undefined) old.before(node);
    else old.replaceWith(node);
    keys.delete(keyOf(node));
  });
  while (parent.childNodes.length > next.length) parent.lastChild.remove();
}

function patch(old, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = node.onclick;
  patchChildren(old, node);
}
