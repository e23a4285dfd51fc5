// Logs the heap's limit, and then for each garbage collection the time and the bytes that survived in and outside the heap.
// @ts-check
'use strict';

const fs = require('fs');
const v8 = require('v8');
const vm = require('vm');
const { threadId } = require('worker_threads');

const INTERVAL_MS = 10;
/** A full collection is due when the heap has grown by this share, and by at least so many bytes. */
const GROWTH = 0.2;
const LEAST_GROWTH_BYTES = 2 << 20;
/** Each reading of the profiler can hold on to this much outside the heap until a full collection, so they are few. */
const RECORD_BYTES = 1 << 20;
const INTERVALS_PER_RECORD = 25;

/** @returns {void} */
function start() {
  const { appendFileSync } = fs;
  const { now } = Date;
  const { getHeapStatistics } = v8;
  const log = `${__dirname}/${process.pid}-${threadId}.v8`;
  // V8's own record also covers code that never lets a timer run.
  const profiler = new v8.GCProfiler();
  profiler.start();
  appendFileSync(log, `${getHeapStatistics().heap_size_limit}\n`);
  v8.setFlagsFromString('--expose-gc');
  v8.setFlagsFromString(`--heap-growing-percent=${GROWTH * 100}`);
  /** @type {() => void} */
  const collect = vm.runInNewContext('gc');
  let afterFull = 0;
  let ownGarbage = 0;
  let intervals = 0;

  /** @returns {number} The bytes that the last collection left, or 0 if there was none. */
  function record() {
    const heaps = profiler.stop().statistics.map(({ afterGC }) => afterGC.heapStatistics);
    profiler.start();
    ownGarbage += RECORD_BYTES;
    const last = heaps.at(-1);
    if (!last) return 0;
    appendFileSync(log, heaps.map((heap) => `${now()} ${heap.usedHeapSize} ${heap.externalMemory}\n`).join(''));
    return last.usedHeapSize + last.externalMemory;
  }

  /** @returns {void} */
  function collectAll() {
    collect();
    afterFull = record();
    ownGarbage = 0;
  }

  collectAll();
  setInterval(() => {
    if (++intervals % INTERVALS_PER_RECORD === 0) record();
    const heap = getHeapStatistics();
    const growth = Math.max(heap.used_heap_size + heap.external_memory - afterFull, ownGarbage);
    if (growth > Math.max(GROWTH * afterFull, LEAST_GROWTH_BYTES)) collectAll();
  }, INTERVAL_MS).unref();
  process.on('exit', collectAll);
}

// Before Node 18.15 there is no profiler, and the job is judged by its RSS.
if (v8.GCProfiler) start();
