// Charts, as SVG that stretches to its box.

import { h } from './dom.js';

const canvas = (kind, label, ...shapes) =>
  h('svg', { class: kind, viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': label }, shapes);

/** Draws series, a map of tone to values, on one scale, with the newest value at the right edge. */
export function lines(label, series) {
  const all = Object.values(series);
  const top = Math.max(...all.flat()) * 1.1 || 1;
  const step = 100 / Math.max(20, all[0].length - 1);
  return canvas('chart', label, Object.entries(series).map(([tone, values], index) => {
    if (index > 0 && !values.some(Boolean)) return null;
    const left = 100 - (values.length - 1) * step;
    const line = `M${values.map((value, i) => `${(left + i * step).toFixed(1)} ${(99 - 99 * value / top).toFixed(1)}`).join('L')}`;
    return [h('path', { class: `area ${tone}`, d: `${line}V100H${left}Z` }), h('path', { class: `line ${tone}`, d: line })];
  }));
}

/** Draws stacked columns: each point is {title, parts}, where parts maps a tone to a value. */
export function columns(label, points) {
  const top = Math.max(1, ...points.map((point) => Object.values(point.parts).reduce((a, b) => a + b)));
  const width = 100 / points.length;
  return canvas('chart tall', label, points.map((point, i) => {
    let y = 100;
    return Object.entries(point.parts).map(([tone, value]) => {
      const height = 100 * value / top;
      y -= height;
      return h('rect', { class: tone, x: (i + 0.1) * width, width: 0.8 * width, y, height }, h('title', null, point.title));
    });
  }));
}

/** Draws parts, a list of [tone, value], side by side as shares of whole. */
export function meter(label, whole, parts) {
  let x = 0;
  return canvas('meter', label, parts.map(([tone, value]) => {
    const width = 100 * value / (whole || 1);
    x += width;
    return h('rect', { class: tone, x: x - width, width, height: 100 });
  }));
}
