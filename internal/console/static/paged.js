// A list that the API hands out a page at a time.

import { button, live, row } from './widgets.js';

/** load gets a cursor, and returns the page's content and the next cursor. .restart() goes to the first page. */
export function paged(signal, period, load) {
  let cursors = [''];
  const go = (next) => () => {
    cursors = next;
    return region.refresh();
  };
  const region = live(signal, period, async () => {
    const [content, next] = await load(cursors.at(-1));
    return [content, (next || cursors.length > 1) && row(
      cursors.length > 1 && button('Newer', go(cursors.slice(0, -1))),
      next && button('Older', go([...cursors, next])))];
  });
  return Object.assign(region, { restart: go(['']) });
}
