// rowgauge's hook for Node. It writes stacks and sizes to a log, and never a value.
// A signal's handler has no stack of the user's, so each socket remembers the stack of its last write.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const { Socket } = require('node:net');
const { fileURLToPath } = require('node:url');
const { isMainThread } = require('node:worker_threads');

/** @typedef {[file: string, line: number, name: string]} Frame */
/** @typedef {{stack?: string, step: number, frames?: Frame[]}} Origin */
/** @typedef {(this: any, ...args: any[]) => any} Method */

const FOLDER = `${__dirname}/..`;
/** @type {{memory: boolean}} */
const SETTINGS = JSON.parse(fs.readFileSync(`${FOLDER}/settings.json`, 'utf8'));
const FRAMES = 60;
/** A container is watched from this length. */
const LARGE = 1024;
const MOST_WATCHED = 200;
const SAMPLE_MILLISECONDS = 4;

/** @type {Map<number, Origin>} By descriptor. */
const lastWrites = new Map();
/** @type {Origin | undefined} The call on whose behalf a queue is at work. */
let carried;
let steps = 0;
let answered = 0;

/** @param {object} record */
function log(record) {
  fs.appendFileSync(`${FOLDER}/${process.pid}.log`, `${JSON.stringify(record)}\n`);
}

/** @returns {Origin} */
function origin() {
  const [here, limit] = [{ step: ++steps }, Error.stackTraceLimit];
  Error.stackTraceLimit = FRAMES;
  Error.captureStackTrace(here);
  Error.stackTraceLimit = limit;
  return here;
}

/**
 * Read from the stack's text, since that is what source maps are applied to.
 * @param {Origin | undefined} from
 * @returns {Frame[]}
 */
function frames(from) {
  if (!from) return [];
  const found = () => String(from.stack).matchAll(/^\s+at (?:async )?(?:(.+?) \()?((?:\/|file:).+):(\d+):\d+\)?$/gm);
  from.frames ??= Array.from(found(), ([, name = '', file, line]) => {
    const path = file.startsWith('file:') ? fileURLToPath(file) : file;
    return [path, Number(line), name.includes('<anonymous>') ? '' : name];
  });
  return from.frames;
}

/**
 * @param {any} owner
 * @param {string} name
 * @param {(original: Method) => Method} wrapper
 */
function wrap(owner, name, wrapper) {
  const original = owner?.[name];
  if (typeof original !== 'function') return;
  const enumerable = Object.prototype.propertyIsEnumerable.call(owner, name);
  Object.defineProperty(owner, name, { value: wrapper(original), enumerable, writable: true, configurable: true });
}

/**
 * Makes what `action` writes count as written from here.
 * @param {Method} action
 * @returns {Method}
 */
function carry(action) {
  const from = carried ?? origin();
  return function (...args) {
    const outer = carried;
    carried = from;
    try {
      return action.apply(this, args);
    } finally {
      carried = outer;
    }
  };
}

/** @type {(original: Method) => Method} */
const carryToCallback = (original) =>
  function (...args) {
    return original.apply(this, typeof args[0] === 'function' ? [carry(args[0]), ...args.slice(1)] : args);
  };

/** @type {[RegExp, (prototype: any) => void][]} The drivers' queues, in which a call waits and loses its stack. */
const QUEUES = [
  [/\/pg-pool\/index\.js$/, (pool) => wrap(pool, 'connect', carryToCallback)],
  [/\/mysql2?\/lib\/(base\/)?pool\.js$/i, (pool) => wrap(pool, 'getConnection', carryToCallback)],
  [
    /\/pg\/lib\/client\.js$/,
    (client) =>
      wrap(client, 'query', (query) =>
        function (...args) {
          const queue = this._queryQueue ?? this.queryQueue ?? [];
          const [before, result] = [queue.length, query.apply(this, args)];
          if (queue.length > before) wrap(queue.at(-1), 'submit', carry);
          return result;
        },
      ),
  ],
  [
    /\/mysql2\/lib\/(base\/)?connection\.js$/,
    (connection) =>
      wrap(connection, 'addCommand', (add) =>
        function (command) {
          wrap(command, 'start', carry);
          return add.call(this, command);
        },
      ),
  ],
];

function followStatements() {
  wrap(Socket.prototype, 'write', (write) =>
    function (...args) {
      if (this._handle?.fd > 2) lastWrites.set(this._handle.fd, carried ?? origin());
      return write.apply(this, args);
    },
  );
  wrap(Module.prototype, 'load', (load) =>
    function (file) {
      const result = load.call(this, file);
      for (const [name, follow] of QUEUES) if (name.test(file)) follow(this.exports?.prototype);
      return result;
    },
  );
  process.on('SIGURG', () => {
    const questions = fs.readFileSync(`${FOLDER}/${process.pid}.questions`, { encoding: 'utf8', flag: 'a+' });
    for (const line of questions.slice(answered).split('\n').filter(Boolean)) {
      /** @type {{id: number, sockets: number[]}} */
      const { id, sockets } = JSON.parse(line);
      const written = sockets.filter((socket) => lastWrites.has(socket));
      log({ answer: id, frames: written.length === 1 ? frames(lastWrites.get(written[0])) : [] });
    }
    answered = questions.length;
  });
}

/**
 * Roughly what V8 needs for a value. It runs no getter.
 * @param {unknown} value
 * @param {Set<unknown>} seen
 * @returns {number}
 */
function size(value, seen, depth = 0) {
  if (seen.has(value) || seen.size > 5000) return 8;
  seen.add(value);
  if (typeof value === 'string') return 24 + value.length;
  if (typeof value !== 'object' || value === null || depth > 4) return 8;
  if (ArrayBuffer.isView(value)) return 100 + value.byteLength;
  const fields = Object.values(Object.getOwnPropertyDescriptors(value));
  return fields.reduce((sum, field) => sum + size(field.value, seen, depth + 1), 32);
}

function followMemory() {
  /** @type {{held: WeakRef<any>, container: number, item: number, added: [Frame[], number][]}[]} */
  let watched = [];
  const seen = new WeakSet();
  let nextSample = 0;
  const review = () => {
    watched = watched.filter(({ held }) => held.deref());
    for (const { held, container, item, added } of watched) {
      log({ container, bytes: item * (held.deref()?.size ?? held.deref()?.length ?? 0), added });
    }
  };
  /** @param {any} container */
  const watch = (container) => {
    if (seen.has(container) || watched.length >= MOST_WATCHED) return;
    seen.add(container);
    const [from, items, shared] = [origin(), container[Symbol.iterator](), new Set()];
    const item = Array.from({ length: 16 }, () => size(items.next().value, shared)).reduce((a, b) => a + b) / 16;
    watched = [...watched, { held: new WeakRef(container), container: from.step, item, added: [[frames(from), 1]] }];
  };
  let isInside = false;
  /** @type {[object, string, string][]} */
  const adders = [[Array.prototype, 'push', 'length'], [Map.prototype, 'set', 'size'], [Set.prototype, 'add', 'size']];
  for (const [prototype, name, length] of adders) {
    wrap(prototype, name, (add) =>
      function (...args) {
        const [before, result] = [this[length], add.apply(this, args)];
        if (this[length] >= LARGE && Math.clz32(before) > Math.clz32(this[length]) && !isInside && this[Symbol.iterator]) {
          isInside = true;
          watch(this);
          review();
          isInside = false;
        }
        return result;
      },
    );
  }
  // What a driver builds from an answer is booked to the line that asked for it.
  wrap(Socket.prototype, 'push', (push) =>
    function (...args) {
      const from = lastWrites.get(this._handle?.fd);
      if (!from || performance.now() < nextSample) return push.apply(this, args);
      const result = push.apply(this, args);
      log({ rss: process.memoryUsage.rss(), step: from.step, frames: frames(from) });
      nextSample = performance.now() + SAMPLE_MILLISECONDS;
      return result;
    },
  );
  wrap(Socket.prototype, 'write', (write) =>
    function (...args) {
      if (this._handle?.fd > 2 && performance.now() > nextSample) log({ rss: process.memoryUsage.rss(), step: 0, frames: [] });
      return write.apply(this, args);
    },
  );
  setInterval(review, 50).unref();
  process.on('exit', review);
}

if (isMainThread) {
  followStatements();
  if (SETTINGS.memory) followMemory();
  log({ hook: 'node' });
}
