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

function patchChildren(parent, wanted) {
  const next = [...wanted.childNodes];
  next.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) old.replaceWith(node);
    else patch(old, node);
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
