// The episode viewer. Its data comes from viewer.py. Text enters the page only as text nodes.
const { planners, stepSeconds, ttcHorizon } = JSON.parse(document.getElementById("data").text);
const $ = (selector, root = document) => root.querySelector(selector);
const seconds = (steps) => `${(steps * stepSeconds).toFixed(1)} s`;
const verdict = (episode) => (episode.outcome === "completed" ? "passed" : "failed");
const causeOf = (episode) =>
  [...episode.collisions.map((hit) => `hit: ${hit.text}`), episode.error].filter(Boolean).join("; ");

let shownIndex = 0; // of the episode
let panels = []; // one for each planner on show
let step = 0; // the one clock of all videos, charts and plans
let lastStep = 0;
let playing = false;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const line = (points, kind) => svg("polyline", { points: points.join(" "), class: kind });

// Plans

function drawMap(map, moment, picture) {
  const box = ([left, ahead, width, height]) => ({ x: -left, y: -ahead, width, height });
  const upright = (points) => points.map(([x, y]) => [-y, -x]); // the car points up
  const view = box(moment.bev.extent.map((metres) => metres / ($("#zoom").checked ? 2.5 : 1)));
  const outline = (points, kind) => svg("polygon", { points: upright(points).join(" "), class: kind });
  const plan = (kind) => {
    const points = upright(moment[kind]?.points ?? []);
    const dot = ([cx, cy]) => svg("circle", { cx, cy, r: view.height / 160, class: kind });
    return [line(points, kind), ...points.map(dot)];
  };
  map.setAttribute("viewBox", Object.values(view).join(" "));
  map.replaceChildren(
    svg("image", { href: picture.image, ...box(picture.extent) }),
    ...moment.candidates.map((points) => line(upright(points), "candidate")),
    ...plan("expert"),
    ...plan("chosen"),
    line(upright(moment.driven), "driven"),
    outline(moment.ego, "ego"),
    ...moment.hit.map((points) => outline(points, "hit")),
  );
}

function cameraFigure({ name, image, marks }) {
  const mark = (shares) => {
    const [left, top, width, height] = shares.map((share) => `${100 * share}%`);
    return html("i", { style: `left:${left}; top:${top}; width:${width}; height:${height}` });
  };
  const picture = html("img", { src: image, alt: name, decoding: "sync" });
  return html("figure", {}, html("div", {}, picture, ...marks.map(mark)), html("figcaption", {}, name));
}

function inputsOf(moment, planner) {
  if (!moment.given) return "It is privileged: it was given the world, and no images.";
  if (!moment.cameras.length) return `It saw no images. It was given ${moment.given}.`;
  const pixels = `${moment.size.join(" × ")} pixels, ${moment.lossy ? "compressed here" : "exact"}`;
  return `It saw these ${planner.images} images (${pixels}), with ${moment.given}.`;
}

// [step, m/s] between a plan's points, to set beside the speed that was driven.
function speedsOf(plan, start) {
  return (plan?.points.slice(1) ?? []).map(([x, y], i) => {
    const [from, to] = plan.times.slice(i);
    const distance = Math.hypot(x - plan.points[i][0], y - plan.points[i][1]);
    return [start + (from + to) / 2 / stepSeconds, distance / (to - from)];
  });
}

// In words, since the plan of a car that stands is too short to see.
function reachOf(plan, whose) {
  if (!plan) return "";
  const metres = Math.hypot(...plan.points.at(-1)).toFixed(1);
  return `${whose} ends ${metres} m away after ${plan.times.at(-1)} s. `;
}

function showMoment({ root, planner, episode, charts }, moment) {
  $(".plans", root).hidden = $(".seen", root).hidden = !moment;
  const planned = (kind) => line(speedsOf(moment?.[kind], moment?.step), kind);
  charts[0].overlay.replaceChildren(planned("expert"), planned("chosen"));
  if (!moment) return;
  const count = moment.candidates.length;
  $(".moment", root).textContent = moment.chosen
    ? `Plan ${moment.number} of ${episode.plans}, at ${seconds(moment.step)}` +
      (count > 1 ? `, chosen from ${count}` : "")
    : `The planner gave no plan at ${seconds(moment.step)}`;
  $(".reach", root).textContent = reachOf(moment.chosen, "It") + reachOf(moment.expert, "The expert's");
  drawMap($(".bev", root), moment, moment.bev);
  $(".masked", root).hidden = !moment.masks;
  if (moment.masks) drawMap($(".masks", root), moment, moment.masks);
  $(".given", root).textContent = inputsOf(moment, planner);
  $(".cameras", root).replaceChildren(...moment.cameras.map(cameraFigure));
}

// Charts. Planners side by side share their axes.

function chartAxes(episodes) {
  const most = (key) => Math.max(...episodes.flatMap((episode) => episode[key].map(Math.abs)));
  const [speed, steering] = [1.15 * most("speed"), most("steering")].map((x) => Math.ceil(x) || 1);
  return [
    { key: "speed", label: "Speed", unit: "m/s", low: 0, high: speed },
    { key: "steering", label: "Steering angle", unit: "° to the left", low: -steering, high: steering },
    { key: "ttc", label: "Time to collision", unit: "s", low: 0, high: ttcHorizon },
  ];
}

function makeChart({ key, label, unit, low, high }, episode) {
  const values = episode[key];
  const width = Math.max(lastStep, 1);
  const margin = (high - low) / 20;
  const upright = (x, kind) => line([[x, low - margin], [x, high + margin]], kind);
  const [overlay, cursor, reading] = [svg("g", {}), upright(0, "cursor"), html("b", {})];
  const plot = svg(
    "svg",
    { viewBox: `0 ${-high - margin} ${width} ${high - low + 2 * margin}`, preserveAspectRatio: "none" },
    svg(
      "g",
      { transform: "scale(1 -1)" },
      line([[0, 0], [width, 0]], "zero"),
      ...episode.collisions.map((hit) => upright(hit.time / stepSeconds, "hit")),
      line(values.map((value, i) => [i, value ?? high]), "series"),
      overlay,
      cursor,
    ),
  );
  plot.onpointerdown = plot.onpointermove = (event) => {
    const box = plot.getBoundingClientRect();
    if (event.buttons === 1) seek(Math.round(((event.clientX - box.left) / box.width) * width));
  };
  const labels = (kind, texts) => html("div", { class: kind }, ...texts.map((x) => html("span", {}, x)));
  const root = html("div", { class: `chart ${key}` }, html("p", {}, `${label} `, reading, ` ${unit}`));
  root.append(labels("range", [high, low]), plot);
  if (key === "ttc") root.append(labels("ticks", [0, width / 2, width].map(seconds)));
  const show = (now) => {
    cursor.setAttribute("transform", `translate(${now} 0)`);
    reading.textContent = values[now]?.toFixed(2) ?? `over ${high}`;
  };
  return { root, overlay, show };
}

// The episode on show

function makePanel(planner, axes) {
  const episode = planner.episodes[shownIndex];
  const root = $("#panel").content.firstElementChild.cloneNode(true);
  const lost = episode.lostTerms.length ? ` Terms below 1: ${episode.lostTerms.join(", ")}.` : "";
  const tracking = episode.trackingError === null ? "" : `, tracking error ${episode.trackingError} m`;
  const texts = {
    name: planner.name,
    outcome: episode.outcome,
    cause: causeOf(episode),
    score: `Score ${episode.score.toFixed(2)} after ${seconds(episode.steps)}${tracking}.${lost}`,
    missing: episode.note || (episode.video ? "" : "This episode has no video. The command below makes one."),
    command: episode.command,
  };
  for (const [name, text] of Object.entries(texts)) $(`.${name}`, root).textContent = text;
  $(".outcome", root).classList.add(verdict(episode));
  const video = episode.video ? $("video", root) : null;
  if (video) Object.assign(video, { src: episode.video, onclick: () => $("#play").click() });
  else $("video", root).remove();
  const charts = axes.map((axis) => makeChart(axis, episode));
  $(".charts", root).append(...charts.map((chart) => chart.root));
  return { root, planner, episode, video, charts, moment: null };
}

function showEpisode(index, start) {
  play(false);
  shownIndex = index;
  const shown = [...new Set([$("#first").value, $("#second").value])].filter(Boolean).map((i) => planners[i]);
  const episodes = shown.map((planner) => planner.episodes[index]);
  $("#slider").max = lastStep = Math.max(...episodes.map((episode) => episode.steps));
  panels = shown.map((planner) => makePanel(planner, chartAxes(episodes)));
  $("#panels").replaceChildren(...panels.map((panel) => panel.root));
  $("#title").textContent = `${episodes[0].scenario}, seed ${episodes[0].seed}`;
  $("#play").disabled = !panels.some((panel) => panel.video);
  for (const row of rows) row.tr.classList.toggle("shown", row.episode === episodes[0]);
  seek(start ?? episodes[0].steps); // a failure shows at the end
}

// Time

const ownStep = (panel) => Math.min(step, panel.episode.steps);
const frameTime = (panel) => (ownStep(panel) + 0.5) * stepSeconds; // mid-frame, safe from rounding

function showStep() {
  $("#slider").value = step;
  $("#clock").value = seconds(step);
  for (const panel of panels) {
    const moment = panel.episode.moments.findLast((each) => each.step <= step);
    if (moment !== panel.moment) showMoment(panel, (panel.moment = moment));
    for (const chart of panel.charts) chart.show(ownStep(panel));
  }
  $("#previous").disabled = !planSteps().some((each) => each < step);
  $("#next").disabled = !planSteps().some((each) => each > step);
}

function seek(target) {
  play(false);
  step = Math.max(0, Math.min(target, lastStep));
  for (const panel of panels) if (panel.video) panel.video.currentTime = frameTime(panel);
  showStep();
}

function play(on) {
  const filmed = panels.filter((panel) => panel.video).sort((a, b) => b.episode.steps - a.episode.steps);
  if (on && !filmed.length) return;
  if (on && [panels[0], filmed[0]].some((panel) => step === panel.episode.steps)) seek(0); // at an end
  playing = on;
  $("#play").textContent = on ? "Pause" : "Play";
  for (const panel of filmed) {
    if (on && step < panel.episode.steps) panel.video.play().catch(() => {}); // a pause may cut in
    else panel.video.pause();
  }
  if (on) follow(filmed);
}

// The longest video keeps the time, and the other is held to it.
function follow([leader, other]) {
  if (!playing || !panels.includes(leader)) return;
  step = Math.floor(leader.video.currentTime / stepSeconds);
  if (step >= leader.episode.steps) return seek(leader.episode.steps);
  if (other && step < other.episode.steps && !other.video.seeking) {
    const lag = leader.video.currentTime - other.video.currentTime;
    if (Math.abs(lag) > stepSeconds) other.video.currentTime += lag;
  }
  showStep();
  requestAnimationFrame(() => follow([leader, other]));
}

function planSteps() {
  return panels.flatMap((panel) => panel.episode.moments.map((each) => each.step)).sort((a, b) => a - b);
}

$("#play").onclick = () => (playing ? seek(step) : play(true));
$("#previous").onclick = () => seek(planSteps().findLast((each) => each < step));
$("#next").onclick = () => seek(planSteps().find((each) => each > step));
$("#slider").oninput = (event) => seek(Number(event.target.value));
$("#first").onchange = $("#second").onchange = () => showEpisode(shownIndex, step);
$("#zoom").onchange = () => panels.forEach((panel) => showMoment(panel, panel.moment));
document.onkeydown = (event) => {
  const button = { ArrowLeft: "#previous", ArrowRight: "#next", k: "#play" }[event.key];
  if (button && !event.target.matches("input:not(#zoom), select") && !event.altKey && !event.metaKey) $(button).click();
};

// The list of episodes

function makeRow(planner, number, index, rank) {
  const episode = planner.episodes[index];
  const pictures = episode.video ? "video" : episode.moments.length ? "last plans" : "";
  const scores = [episode.score, episode.nuplanScore].map((score) => score.toFixed(2));
  const texts = [episode.scenario, episode.seed, planner.name, episode.outcome, pictures, ...scores];
  texts.push(seconds(episode.steps), causeOf(episode));
  const tr = html("tr", { tabindex: 0 }, ...texts.map((text) => html("td", {}, text)));
  tr.cells[3].className = verdict(episode);
  tr.onkeydown = (event) => event.key === "Enter" && tr.click();
  const show = () => {
    if ($("#second").value === `${number}`) $("#second").value = $("#first").value;
    $("#first").value = number;
    showEpisode(index);
  };
  tr.onclick = () => {
    show();
    $("#viewer").scrollIntoView();
  };
  return { tr, episode, rank, show, text: texts.join(" ").toLowerCase() };
}

function filterRows() {
  const words = $("#text").value.toLowerCase().split(" ");
  const [family, outcome] = [$("#family").value, $("#outcome").value];
  for (const { tr, episode, text } of rows) {
    tr.hidden = !(
      words.every((word) => text.includes(word)) &&
      ["", episode.family].includes(family) &&
      ["", episode.outcome, verdict(episode)].includes(outcome)
    );
  }
  $("#count").value = `${rows.filter((row) => !row.tr.hidden).length} of ${rows.length}`;
}

const failed = (row) => verdict(row.episode) === "failed";
const rows = planners
  .flatMap((planner, number) => planner.worstFirst.map((i, rank) => makeRow(planner, number, i, rank)))
  .sort((a, b) => failed(b) - failed(a) || a.rank - b.rank);
for (const row of rows) $("#rows").append(row.tr);
for (const key of ["family", "outcome"]) {
  for (const value of new Set(rows.map((row) => row.episode[key]))) $(`#${key}`).add(new Option(value, value));
}
for (const id of ["#first", "#second"]) planners.forEach(({ name }, i) => $(id).add(new Option(name, i)));
if (planners.length > 1) $("#second").value = 1;
$("#filters").oninput = $("#filters").onchange = filterRows;
filterRows();
rows[0].show();
