// Times one classifier in Node for export.py, which names a job file and reads the JSON printed.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const job = JSON.parse(readFileSync(process.argv[2], "utf8"));

/** The median seconds of a pass, after the engine has had half a second to optimise. */
function seconds(pass) {
  for (const start = performance.now(); performance.now() - start < 500; ) pass();
  const times = [];
  for (const end = performance.now() + 1000; times.length < 3 || performance.now() < end; ) {
    const start = performance.now();
    pass();
    times.push((performance.now() - start) / 1000);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

async function sortal({ folder, rows }) {
  const start = performance.now();
  const model = await (await import(pathToFileURL(`${folder}/index.mjs`))).load();
  model.classify(rows[0]);
  const load = (performance.now() - start) / 1000;
  const batch = seconds(() => model.predict(rows));
  const singly = seconds(() => rows.forEach((row) => model.classify(row)));
  return { load, batch, singly, answers: model.predict(rows) };
}

async function fastText({ library, file, rows }) {
  const { getFastTextClass, getFastTextModule } = await import(pathToFileURL(library));
  const FastText = await getFastTextClass({ getFastTextModule });
  const model = await new FastText().loadModel(pathToFileURL(file).href);
  const best = (row) => {
    const found = model.predict(row);
    const label = found.size() ? found.get(0)[1] : null;
    found.delete();
    return label;
  };
  return { batch: seconds(() => rows.map(best)), answers: rows.map(best) };
}

console.log(JSON.stringify(await (job.library ? fastText : sortal)(job)));
