/* The RPC programs of the NFS service. Each adds itself to the dispatcher. */
#pragma once

void mount_start(void);
void nfs3_start(void);
void nfs3_acl_start(void);
int nfs4_start(void);
void rquota_start(void);
