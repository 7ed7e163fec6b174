// Save a figure as an SVG file that stands alone: light colours, and no need of the page's styles.
const PAINT = ["fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-linecap", "display"];
const TYPE = ["font-family", "font-size", "font-weight", "font-style", "text-anchor"];

function standalone(svg) {
  const copy = svg.cloneNode(true);
  const { width, height } = svg.viewBox.baseVal?.width ? svg.viewBox.baseVal : svg.getBoundingClientRect();
  const copies = copy.querySelectorAll("*");
  svg.style.colorScheme = "light";
  svg.querySelectorAll("*").forEach((node, at) => {
    const style = getComputedStyle(node);
    for (const name of node instanceof SVGTextContentElement ? [...PAINT, ...TYPE] : PAINT) {
      copies[at].setAttribute(name, style.getPropertyValue(name));
    }
    for (const { name, value } of node.attributes) {
      if (value.endsWith("%")) copies[at].setAttribute(name, (parseFloat(value) * width) / 100);
    }
  });
  svg.style.colorScheme = "";
  copy.setAttribute("viewBox", `0 0 ${width} ${height}`);
  copy.setAttribute("width", width);
  copy.setAttribute("height", height);
  return new XMLSerializer().serializeToString(copy);
}

for (const button of document.querySelectorAll("button[data-save]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const file = new Blob([standalone(button.closest("figure").querySelector("svg"))], { type: "image/svg+xml" });
    const link = Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(file),
      download: button.dataset.save,
    });
    link.click();
  });
}
