// One press is one answer: a key that is held, or pressed again while the next page loads, does nothing.
{
  const READING_MS = 700;
  let leaving = false;
  const shownAt = performance.now();
  addEventListener("pageshow", (event) => {
    leaving = false;
    // A page that the browser has kept does not show the answer that was given since.
    if (event.persisted) location.reload();
  });
  // The second half of a double click lands on the next page, before anyone could have read it.
  addEventListener("click", (event) => {
    const isHasty = event.detail > 1 || (event.detail === 1 && performance.now() - shownAt < READING_MS);
    if (isHasty && event.target.closest("button")) event.preventDefault();
  });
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
