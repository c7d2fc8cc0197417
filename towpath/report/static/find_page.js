// The page has noted where it is. Only this origin, with its port, can read that.
const home = localStorage.getItem("towpath home");
if (home) location.replace(home + location.pathname);
