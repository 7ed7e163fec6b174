// One press is one answer: a key that is held, or pressed again while the next page loads, does nothing.
{
  let leaving = false;
  addEventListener("pageshow", () => (leaving = false));
  addEventListener("keydown", (event) => {
    if (leaving || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    // On a keyboard without Latin letters, the key's place counts.
    const letter = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace("Key", "");
    const control = [...document.querySelectorAll("[aria-keyshortcuts]")].find(
      (each) => each.getAttribute("aria-keyshortcuts") === letter,
    );
    if (!control) return;
    leaving = true;
    control.click();
  });
}
