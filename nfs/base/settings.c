#include "nfs/base/settings.h"

struct nfs_settings nfs_settings = NFS_DEFAULT_SETTINGS;
