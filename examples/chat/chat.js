const user = new URLSearchParams(location.search).get('user') ?? 'ann';
const $ = id => document.getElementById(id);
const status = text => { $('status').textContent = text; };

async function backend(options) {
  const answer = await fetch(`/api?user=${encodeURIComponent(user)}`, options);
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

function addLine(list, text) {
  const line = list.appendChild(document.createElement('li'));
  line.textContent = text;
  list.scrollTop = list.scrollHeight;
  return line;
}

const {url, token} = await backend().catch(error => { status(error.message); throw error; });
const client = new Centrifuge(url, {token, getToken: async () => (await backend()).token});
client.on('connecting', () => status('Connecting…'));
client.on('connected', () => status(`Connected as ${user}`));
client.on('disconnected', ({reason}) => status(`Disconnected: ${reason}`));

// durable. The position is saved together with the lines, so a reload asks only
// for what came after them. Offset 0 with no epoch means from the start.
const storageKey = `weir-chat:${user}`;
const saved = JSON.parse(localStorage.getItem(storageKey)) ?? {position: {offset: 0, epoch: ''}, lines: []};
saved.lines.forEach(text => addLine($('messages'), text));
function show(text, offset) {
  addLine($('messages'), text);
  saved.lines = [...saved.lines.slice(-199), text];
  saved.position.offset = offset;
  localStorage.setItem(storageKey, JSON.stringify(saved));
}
const room = client.newSubscription('room:lobby', {since: {...saved.position}});
room.on('subscribed', ({recovered, streamPosition}) => {
  saved.position.epoch = streamPosition.epoch;
  if (!recovered) show('Some messages are no longer kept.', streamPosition.offset);
});
room.on('publication', ({data, offset}) => show(`${data.user}: ${data.text}`, offset));

let key = crypto.randomUUID();
$('compose').onsubmit = async event => {
  event.preventDefault();
  try {
    await backend({method: 'POST', body: JSON.stringify({text: $('text').value, key})});
    $('text').value = '';
    key = crypto.randomUUID();
  } catch (error) {
    status(`Not sent: ${error.message}`);
  }
};

// live. Nobody misses an old "is typing", so it is not stored.
const typing = client.newSubscription('live:typing');
let fading;
typing.on('publication', ({info}) => {
  if (info.user === user) return;
  $('typing').textContent = `${info.user} is typing…`;
  clearTimeout(fading);
  fading = setTimeout(() => { $('typing').textContent = ''; }, 2000);
});
$('text').oninput = () => {
  key = crypto.randomUUID();
  typing.publish({}).catch(() => {});
};

// latest. A new subscriber gets the current value at once.
const count = client.newSubscription('state:count');
count.on('publication', ({data}) => { $('count').textContent = data; });

// acked. A notice comes again, with the same id, until it is acknowledged.
const mentions = client.newSubscription(`notice:mentions#${user}`);
const shown = new Set();
mentions.on('publication', ({channel, data, tags: {id}}) => {
  if (shown.has(id)) return;
  shown.add(id);
  const line = addLine($('notices'), `${data.user}: ${data.text}`);
  const dismiss = line.appendChild(document.createElement('button'));
  dismiss.textContent = 'Dismiss';
  dismiss.onclick = () => client.rpc('ack', {channel, id}).then(() => line.remove(), error => status(`Not dismissed: ${error.message}`));
});

for (const subscription of [room, typing, count, mentions]) subscription.subscribe();
client.connect();
