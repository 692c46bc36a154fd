// Files that the user chooses, or drops on the page.

/** While `picker` is shown, it also takes what is dropped. `listener` gets at least one file. */
export function onFiles(picker: HTMLInputElement, listener: (files: File[]) => void): void {
  const give = (files: FileList | null) => files?.length && listener([...files]);
  picker.onchange = () => {
    give(picker.files);
    // The same file can then be chosen again.
    picker.value = "";
  };
  // Anywhere in the window, since the browser would leave the page for a file that missed the box.
  for (const type of ["dragover", "dragleave", "drop"] as const) {
    addEventListener(type, (event) => {
      if (picker.closest("[hidden]") || !event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      picker.parentElement?.classList.toggle("dropping", type === "dragover");
      if (type === "drop") give(event.dataTransfer.files);
    });
  }
}
