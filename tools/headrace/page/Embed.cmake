# Joins the page's files into one, as a string in the C++ file OUTPUT.
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.css style)
foreach(name text graph layout drawing viewer panel main)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name}.js part)
  string(APPEND script "${part}")
endforeach()
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "namespace headrace::cli {
extern const char *const pageTemplate = R\"page(${page})page\";
}
")
