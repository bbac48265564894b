// Requests over time by their decision, as stacked bars. Each bar leads to its requests.

import { fill, h, svg } from "./dom.js";
import { clock, count, day, moment, span } from "./format.js";
import { changed, link } from "./routes.js";

const [LEFT, TOP, BOTTOM] = [44, 8, 22];
const [TICK_SPACING, WIDEST_BAR, DAY] = [80, 36, 86400];
const ROUND_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200];
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact" });

const size = (item, kind) => (kind ? item[kind] : item.allow + item.deny + item.report);

/** The requests with this decision, or with any. */
export const total = (timeline, kind) =>
  timeline.items.reduce((sum, item) => sum + size(item, kind), 0);

/** A round number, at least `most`, whose half is whole. */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [1, 2, 3, 4, 6, 8, 10]
    .map((each) => each * power)
    .find((top) => top >= most && top % 2 === 0);
}

/** [seconds since 1970, label] at round times, as many as fit. */
function ticks(start, seconds, width) {
  const least = (seconds * TICK_SPACING) / width;
  const every = ROUND_SECONDS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  const found = [];
  for (let at = Math.ceil(start / every) * every; at < start + seconds; at += every) {
    const time = clock(at * 1000).slice(0, every < 60 ? 8 : 5);
    found.push([at, at % DAY ? time : day(at * 1000)]);
  }
  return found;
}

function during(filters, time, step) {
  const start = new Date(time);
  // `until` is inclusive, and the log counts microseconds.
  const until = new Date(+start + step * 1000 - 1).toISOString().replace("Z", "999Z");
  return link("audit", changed(filters, { since: start.toISOString(), until }));
}

function draw({ items, step_seconds: step }, filters, width, height, describe) {
  const top = ceiling(Math.max(...items.map((item) => size(item))));
  const floor = height - BOTTOM;
  const slot = (width - LEFT) / items.length;
  const gap = Math.max(slot / 4, slot - WIDEST_BAR);
  // One denial among thousands of requests must still be seen.
  const tall = (number) => number && Math.max(2, (number / top) * (floor - TOP));
  const grid = [0, top / 2, top].map((number) => {
    const y = Math.round(floor - tall(number)) + 0.5;
    const label = svg(
      "text",
      { x: LEFT - 8, y: y + 4, "text-anchor": "end" },
      COMPACT.format(number),
    );
    return [svg("line", { x1: LEFT, x2: width, y1: y, y2: y }), label];
  });
  const start = new Date(items[0].time) / 1000;
  const times = ticks(start, items.length * step, width - LEFT).map(([at, label]) => {
    const x = LEFT + ((at - start) / step) * slot;
    return x < width - 24 && svg("text", { x, y: height - 4, "text-anchor": "middle" }, label);
  });
  const bars = items.map(({ time, allow, deny, report }, at) => {
    if (!allow && !deny && !report) return null;
    const x = LEFT + at * slot;
    const reported = report ? `, ${count(report)} reported` : "";
    const text = `${moment(time)}: ${count(allow)} allowed, ${count(deny)} denied${reported}`;
    const show = () => describe(text);
    const part = (kind, y, high) =>
      high > 0 &&
      svg(`rect.${kind}`, { x: x + gap / 2, y, width: slot - gap, height: high, rx: 1.5 });
    return svg(
      "a",
      {
        href: during(filters, time, step),
        "aria-label": text,
        tabindex: -1,
        onfocus: show,
        onmouseenter: show,
      },
      svg("rect.slot", { x, y: 0, width: slot, height: floor }),
      part("allow", floor - tall(deny) - tall(report) - tall(allow), tall(allow)),
      part("report", floor - tall(deny) - tall(report), tall(report)),
      part("deny", floor - tall(deny), tall(deny)),
    );
  });
  // The chart is one stop for Tab, and the arrow keys move within it.
  bars.findLast(Boolean)?.setAttribute("tabindex", 0);
  return [svg("g", { "aria-hidden": "true" }, grid, times), svg("g", bars)];
}

function onkeydown({ key, target }) {
  if (key === "ArrowLeft") target.previousElementSibling?.focus();
  if (key === "ArrowRight") target.nextElementSibling?.focus();
}

export function chart(timeline, filters, height) {
  const usual = `${span(timeline.step_seconds)} a bar, in UTC`;
  const reading = h("span.reading", usual);
  const describe = (text) => fill(reading, text);
  const onmouseleave = () => describe(usual);
  const label = "Allowed and denied requests over time";
  const picture = svg("svg", {
    height,
    role: "group",
    "aria-label": label,
    onkeydown,
    onmouseleave,
  });
  const key = (kind, name) =>
    h(`span.key.${kind}`, h("strong", count(total(timeline, kind))), ` ${name}`);
  const reported = total(timeline, "report") > 0 && key("report", "reported");
  const caption = h("figcaption", key("allow", "allowed"), key("deny", "denied"), reported, reading);
  const figure = h("figure.chart", caption, picture);
  // Drawn in pixels, so that its text keeps its size at any width.
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (!figure.isConnected) return observer.disconnect();
    if (contentRect.width <= LEFT || !timeline.items.length) return;
    fill(picture, draw(timeline, filters, contentRect.width, height, describe));
  });
  observer.observe(figure);
  return figure;
}
