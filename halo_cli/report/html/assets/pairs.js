// Filter the pairs, and lay out one page of them. Text enters the page only as text nodes.
const PER_PAGE = 20;
const byId = (id) => document.getElementById(id);
const { items, pairs } = JSON.parse(byId("data").textContent);
const contexts = new Map(items);
const labelIn = (id, value) => [...byId(id).options].find((option) => option.value === value).text;
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const make = (tag, textContent, more) => Object.assign(document.createElement(tag), { textContent }, more);
const terms = (list) => list.flatMap(([name, text]) => [make("dt", name), make("dd", text)]);
let chosen = [];

function sideBySide(pair, [one, other = one], comparable, headings = ["", ""]) {
  const sides = copyOf("sides");
  const marked = comparable && wordDiff(one, other);
  sides.querySelectorAll(".text").forEach((box, side) => {
    box.append(marked ? marked[side] : [one, other][side]);
    if (side && pair.arm === "control") box.previousSibling.textContent = "Control";
    box.previousSibling.append(headings[side]);
  });
  if (comparable && one !== other && !sides.querySelector("del, ins")) {
    const why = marked ? "Only spaces or line breaks differ." : "These differ too much to mark.";
    sides.append(make("p", why, { className: "small" }));
  }
  return sides;
}

// In a long text, the first difference may lie far down. A side that only lacks words follows the other.
function showFirstMarks(root) {
  const boxes = [...root.querySelectorAll(".sides .text")];
  const marks = boxes.map((box) => box.firstElementChild ?? box.closest(".sides").querySelector("del, ins"));
  const tops = marks.map((mark) => (mark?.offsetTop > 200 ? mark.offsetTop - 80 : 0));
  boxes.forEach((box, at) => (box.scrollTop = tops[at]));
}

function promptNodes(pair) {
  const { calls, texts } = pair.prompt;
  const headings = calls.map((call) => (call ? `, call ${call}` : ", which made no such call"));
  const nodes = [sideBySide(pair, texts, !calls.includes(null), headings)];
  if (texts[0] === texts[1]) nodes.push(make("p", "The text is the same: an image, a tool or a setting differs."));
  return nodes;
}

function withheldNodes(pair) {
  return pair.withheld.flatMap(({ site, how, changed, text }) => {
    if (how === "off") return make("p", `HALO set the product's control ${site} to off.`);
    const none = changed ? "What was withheld held no text." : "There was nothing to withhold.";
    return [make("h4", `${site}, withhold: ${how}`), text ? make("div", text, { className: "text" }) : make("p", none)];
  });
}

function card(pair) {
  const node = copyOf("pair");
  const part = (selector) => node.querySelector(selector);
  part("h3").textContent = labelIn("arm", pair.arm);
  part(".which").textContent = `item ${pair.item}, sample ${pair.sample}`;
  part(".tag").textContent = labelIn("result", pair.result);
  part(".tag").dataset.result = pair.result;
  part(".context").append(...terms(contexts.get(pair.item)));
  part(".reasons").append(...terms(pair.reasons));
  part(".note").textContent = pair.note ?? "";
  const headings = pair.failed.map((failed) => (failed ? " (failed)" : ""));
  part(".outputs").append(sideBySide(pair, pair.outputs, !pair.failed.includes(true), headings));
  node.querySelectorAll(".outputs .text").forEach((box, side) => {
    box.classList.toggle("error", pair.failed[side]);
    const base = byId("pairs").dataset.traces;
    if (base && pair.traces[side]) box.previousSibling.append(make("a", "Trace", { href: base + pair.traces[side] }));
  });
  for (const [details, wanted, nodes] of [
    [part(".withheld"), pair.withheld?.length, withheldNodes],
    [part(".prompt"), pair.prompt, promptNodes],
  ]) {
    const fill = () => {
      details.append(...nodes(pair));
      showFirstMarks(details);
    };
    if (wanted) details.addEventListener("toggle", fill, { once: true });
    else details.remove();
  }
  return node;
}

function show(page) {
  const from = page * PER_PAGE;
  const to = Math.min(from + PER_PAGE, chosen.length);
  const [first, last, all] = [from + 1, to, chosen.length].map((number) => number.toLocaleString("en"));
  byId("pairs").replaceChildren(...chosen.slice(from, to).map(card));
  byId("showing").textContent = chosen.length ? `${first}–${last} of ${all}` : "No pair matches";
  byId("page").selectedIndex = page;
  byId("previous").disabled = page === 0;
  byId("next").disabled = to === chosen.length;
  showFirstMarks(byId("pairs"));
}

function filter() {
  const [arm, result, wanted] = [byId("arm").value, byId("result").value, byId("find").value.toLowerCase()];
  const holds = (text) => text.toLowerCase().includes(wanted);
  const found = (pair) => [pair.item, ...pair.outputs, ...contexts.get(pair.item).map(([, text]) => text)].some(holds);
  chosen = pairs.filter(
    (pair) => (!arm || pair.arm === arm) && (!result || pair.result === result) && (!wanted || found(pair)),
  );
  const pages = Math.ceil(chosen.length / PER_PAGE);
  byId("page").replaceChildren(...Array.from({ length: pages }, (_, page) => new Option(page + 1)));
  byId("pager").hidden = pages < 2;
  show(0);
}

function turnTo(page) {
  show(page);
  byId("pairs-heading").focus();
  byId("pairs-heading").scrollIntoView();
}

byId("filters").addEventListener("input", filter);
byId("previous").addEventListener("click", () => turnTo(byId("page").selectedIndex - 1));
byId("next").addEventListener("click", () => turnTo(byId("page").selectedIndex + 1));
byId("page").addEventListener("change", () => turnTo(byId("page").selectedIndex));
// By then the browser has put back the filters of an earlier visit.
addEventListener("pageshow", (event) => event.persisted || filter());
