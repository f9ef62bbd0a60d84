// Numbers and times as people read them.

const compact = new Intl.NumberFormat(undefined, { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (n) => n.toLocaleString();
export const rate = (n) => compact.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));
export const bytes = (n) => (n < 1 << 20 ? `${Math.ceil(n / 1024)} KiB` : `${(n / (1 << 20)).toFixed(1)} MiB`);
export const time = (text) => (text ? new Date(text).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' }) : '');
export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function duration(ms) {
  if (!ms) return '–';
  const [size, unit] = [[86_400_000, 'd'], [3_600_000, 'h'], [60_000, 'min'], [1000, 's'], [1, 'ms']].find(([size]) => ms >= size) ?? [0.001, 'µs'];
  return `${Number((ms / size).toPrecision(ms / size < 100 ? 2 : 3))} ${unit}`;
}
