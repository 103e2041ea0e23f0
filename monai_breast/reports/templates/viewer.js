{
  const viewer = document.getElementById("viewer"), slice = document.getElementById("slice");
  const show = () => {
    for (const figure of viewer.querySelectorAll("figure")) {
      figure.querySelectorAll("img").forEach((image, at) => { image.hidden = at !== slice.valueAsNumber; });
    }
  };
  slice.addEventListener("input", show);
  viewer.addEventListener("wheel", (event) => {
    if (event.ctrlKey || !event.target.closest("figure:not(.curve)")) return;
    event.preventDefault();
    slice.valueAsNumber += Math.sign(event.deltaY);
    show();
  }, { passive: false });
  document.getElementById("box").addEventListener("change", (event) => viewer.classList.toggle("no-box", !event.target.checked));
}
