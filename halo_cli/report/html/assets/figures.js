// Save a figure as an SVG file that stands alone: titled, in light colours, and the same in any window.
const PAINT = ["fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-linecap", "display"];
const TYPE = ["font-family", "font-size", "font-weight", "font-style", "text-anchor"];
const PLOT_WIDTH = 800;
const TITLE_HEIGHT = 36;

function svgNode(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// A copy that holds its styles as attributes. The class `saving` switches off the rules for narrow screens.
function withOwnStyles(svg, width) {
  const copy = svg.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  svg.classList.add("saving");
  svg.querySelectorAll("*").forEach((node, at) => {
    const style = getComputedStyle(node);
    for (const name of node instanceof SVGTextContentElement ? [...PAINT, ...TYPE] : PAINT) {
      copies[at].setAttribute(name, style.getPropertyValue(name));
    }
    for (const { name, value } of node.attributes) {
      if (value.endsWith("%") && name !== "height") copies[at].setAttribute(name, (parseFloat(value) * width) / 100);
    }
  });
  svg.classList.remove("saving");
  return copy;
}

function standalone(figure) {
  const svg = figure.querySelector("svg");
  const box = svg.viewBox.baseVal?.width ? svg.viewBox.baseVal : { width: PLOT_WIDTH, height: svg.height.baseVal.value };
  const [width, height] = [box.width, box.height + TITLE_HEIGHT];
  const [what, whose] = [figure.querySelector("h3"), document.querySelector("h1")].map((each) => each.textContent);
  const file = svgNode("svg", { viewBox: `0 0 ${width} ${height}`, width, height, role: "img" });
  const drawing = svgNode("g", { transform: `translate(0 ${TITLE_HEIGHT})` });
  drawing.append(...withOwnStyles(svg, width).childNodes);
  file.append(
    svgNode("title", {}, `${what}: ${whose}`),
    svgNode("rect", { width, height, fill: "white" }),
    svgNode("text", { x: 4, y: 22, "font-family": "sans-serif", "font-size": 15, "font-weight": 600 }, `${what}: ${whose}`),
    drawing,
  );
  return new XMLSerializer().serializeToString(file);
}

for (const button of document.querySelectorAll("button[data-save]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const file = new Blob([standalone(button.closest("figure"))], { type: "image/svg+xml" });
    const link = Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(file),
      download: button.dataset.save,
    });
    link.click();
  });
}
