// Creates Graphile Worker's tables or, given tasks, does what `Contender.drain` does.
const { Logger, run, runMigrations } = require("graphile-worker");

const { settings, tasks, jobs, seconds } = JSON.parse(process.argv[2]);
const logger = new Logger(() => () => {});
const options = { logger, preset: { worker: settings } };

async function drain() {
  let ran = 0;
  let began, finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const job = () => {
    if (++ran === 1) {
      began = performance.now();
      setTimeout(finish, 1000 * seconds);
    }
    if (ran === jobs) finish();
  };
  const taskList = Object.fromEntries(tasks.map((name) => [name, job]));
  // The pipe closes when the benchmark's process ends.
  process.stdin.on("end", () => process.exit()).resume();
  await run({ ...options, taskList });
  await finished;
  console.log(JSON.stringify([(performance.now() - began) / 1000, ran]));
}

if (tasks) drain();
else runMigrations(options);
