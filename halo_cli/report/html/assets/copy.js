// Browsers offer the clipboard only to loopback and HTTPS pages. Elsewhere the command is selected.
addEventListener("click", async ({ target }) => {
  if (!target.matches("button[data-copy]")) return;
  const command = target.previousElementSibling;
  if (!navigator.clipboard) return getSelection().selectAllChildren(command);
  await navigator.clipboard.writeText(command.textContent);
  target.textContent = "Copied";
  target.addEventListener("blur", () => (target.textContent = "Copy"), { once: true });
});
