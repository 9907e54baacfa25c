// The page that asks for the token. It stands in for the console at the same address.

import { post } from "./service.js";

const form = document.querySelector("form");

form.hidden = false; // only now, since a token entered before this script had come would go nowhere
form.token.focus();
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await post("login", { token: form.token.value });
    location.reload();
  } catch (error) {
    form.querySelector(".refusal").textContent = error.message;
    form.token.select();
  }
});
