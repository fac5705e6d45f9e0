// A PJRT plugin that gets no further than MOCK_FAULT says.

#include <pjrt_c_api.h>

#include <string.h>

enum { HR_OLD_VERSION, HR_NEXT_VERSION, HR_NO_START, HR_NO_COMPILE };

struct PJRT_Error { // NOLINT(readability-identifier-naming)
  const char *message;
};

static void describeError(PJRT_Error_Message_Args *args) {
  args->message = args->error->message;
  args->message_size = strlen(args->message);
}

static void destroyError(PJRT_Error_Destroy_Args *args) {}

static PJRT_Error *initialize(PJRT_Plugin_Initialize_Args *args) { return NULL; }

static PJRT_Error *createClient(PJRT_Client_Create_Args *args) {
  static PJRT_Error error = {"the mock has no driver"};
  return MOCK_FAULT == HR_NO_START ? &error : NULL;
}

static PJRT_Error *listDevices(PJRT_Client_AddressableDevices_Args *args) {
  static PJRT_Device *const devices[1];
  args->addressable_devices = devices;
  args->num_addressable_devices = 1;
  return NULL;
}

static PJRT_Error *namePlatform(PJRT_Client_PlatformName_Args *args) {
  args->platform_name = "mock";
  args->platform_name_size = strlen(args->platform_name);
  return NULL;
}

static PJRT_Error *compile(PJRT_Client_Compile_Args *args) {
  static PJRT_Error error = {"the mock knows no StableHLO"};
  return &error;
}

__attribute__((visibility("default"))) const PJRT_Api *
GetPjrtApi(void) { // NOLINT(readability-identifier-naming)
  static const PJRT_Api api = {
      .struct_size = PJRT_Api_STRUCT_SIZE,
      .pjrt_api_version = {.struct_size = PJRT_Api_Version_STRUCT_SIZE,
                           .major_version = MOCK_FAULT == HR_NEXT_VERSION,
                           .minor_version = MOCK_FAULT == HR_OLD_VERSION ? 12 : 81},
      .PJRT_Error_Destroy = destroyError,
      .PJRT_Error_Message = describeError,
      .PJRT_Plugin_Initialize = initialize,
      .PJRT_Client_Create = createClient,
      .PJRT_Client_PlatformName = namePlatform,
      .PJRT_Client_AddressableDevices = listDevices,
      .PJRT_Client_Compile = compile,
  };
  return &api;
}
